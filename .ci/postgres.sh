# Sourced. Starts a throwaway PostgreSQL on loopback, with TLS, and stops it when the shell ends.
# It sets SUREFETCH_TEST_POSTGRES, the server's root certificate, and a command that restarts it.
pg_bin=$(pg_config --bindir)
pg_home=$(mktemp -d)
pg_port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
# The server refuses to run as root.
as_owner=()
if [[ $EUID -eq 0 ]]; then chown postgres "$pg_home" && as_owner=(runuser -u postgres --); fi
(
    cd "$pg_home"
    echo 'ci-db-password' > password
    "${as_owner[@]}" "$pg_bin/initdb" -D data -U surefetch -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync
    new_key=(-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2)
    "${as_owner[@]}" openssl req -x509 "${new_key[@]}" -subj /CN=test-root -keyout root.key -out root.crt
    "${as_owner[@]}" openssl req -x509 "${new_key[@]}" -subj /CN=localhost -keyout data/server.key -out data/server.crt \
        -CA root.crt -CAkey root.key -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE
    printf "ssl = on\nlisten_addresses = '127.0.0.1'\nport = %s\nunix_socket_directories = ''\n" "$pg_port" >> data/postgresql.conf
) > "$pg_home/setup.log" 2>&1
pg_ctl="cd $pg_home && ${as_owner[*]} $pg_bin/pg_ctl --silent -D data -l server.log"
trap 'sh -c "$pg_ctl -m immediate stop"; rm -rf "$pg_home"' EXIT
sh -c "$pg_ctl start"
export SUREFETCH_TEST_POSTGRES="postgres://surefetch:ci-db-password@127.0.0.1:$pg_port/postgres"
export SUREFETCH_TEST_POSTGRES_ROOT="$pg_home/root.crt"
export SUREFETCH_TEST_POSTGRES_RESTART="$pg_ctl -m immediate stop && sleep 1 && $pg_ctl start"
