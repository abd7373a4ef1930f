# Sourced from the repository's root, after peers.sh. Builds the wheel and the npm archive with the Cargo profile in
# SUREFETCH_PROFILE, and installs the wheel beside the peers and the archive in bench/.
export SUREFETCH_PROFILE=${SUREFETCH_PROFILE:-release}
rm -rf target/packages && mkdir -p target/packages
maturin build --quiet --locked --profile "$SUREFETCH_PROFILE" -m bindings/python/Cargo.toml -o target/packages
python -m pip install --quiet --disable-pip-version-check --force-reinstall --no-deps target/packages/*.whl
npm install --prefix bindings/node --silent --no-package-lock --no-audit --no-fund
(cd bindings/node && npm pack --silent --pack-destination ../../target/packages)
npm install --prefix bench --silent --no-save --no-package-lock --no-audit --no-fund "$PWD"/target/packages/*.tgz
