//! Many workers on one PostgreSQL job. `.ci/postgres.sh` starts a server for these and sets their variables.

use crate::stores::{Place, SERVER, postgres_variable as variable};
use crate::support::*;

fn new_job() -> String {
    Place::in_postgres().to_string()
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn a_worker_that_joins_reopens_nothing_that_the_run_has_paid_for() {
    let _shared = SERVER.read();
    let sandbox = sandbox(Config {
        cap: 4,
        ..taking(50)
    });
    let gone = (0..20).map(|n| format!("https://gone.example/{n}?sandbox=404"));
    let user =
        User::of(sandbox.url()).listing(&urls(100).into_iter().chain(gone).collect::<Vec<_>>());
    let job = new_job();
    user.run(&format!("run urls.txt --job {job}")).expect(1);

    let reopening = format!("run urls.txt --job {job} --retry-failed all --refresh-older-than 1ms");
    let first = user.start(&reopening);
    until(|| sandbox.bill().credits >= 120 + 20);
    user.run(&reopening).expect(1).says("reopens nothing");
    first.wait().expect(1);
    assert!(sandbox.bill().urls.values().all(|url| url.purchases == 2));
    assert_eq!(user.report(&job)["runs"], 2);
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn workers_that_start_a_period_together_buy_it_once() {
    let _shared = SERVER.read();
    let sandbox = sandbox(taking(20));
    let user = User::of(sandbox.url()).at_noon().listing(&urls(200));
    let job = Place::in_postgres();
    for day in 1..=2 {
        let workers = [(); 3].map(|()| {
            user.start(&format!(
                "run urls.txt --job {job} --every 1d --max-spend 200credits"
            ))
        });
        for worker in workers {
            worker.wait().expect(0);
        }
        assert!(sandbox.bill().urls.values().all(|url| url.purchases == day));
        job.let_hours_pass(24);
    }
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn a_kill_a_pause_and_a_restart_buy_nothing_twice_and_keep_the_cap() {
    let _alone = SERVER.write();
    let sandbox = sandbox(Config {
        cap: 12,
        ..taking(100)
    });
    let (user, job) = (User::of(sandbox.url()).listing(&urls(1000)), new_job());
    let bought = |pages| until(|| sandbox.bill().credits >= pages);
    let mut killed = user.start(&format!(
        "run urls.txt --job {job} --lease 2s --max-spend 900credits"
    ));
    bought(1);
    let [mut paused, steady] = [(); 2].map(|()| user.start(&format!("run --job {job} --lease 2s")));
    bought(150);
    killed.signal("KILL");
    bought(300);
    paused.signal("STOP");
    std::thread::sleep(std::time::Duration::from_secs(4));
    paused.signal("CONT");
    bought(sandbox.bill().credits.max(500) + 30);
    assert!(
        std::process::Command::new("sh")
            .args(["-c", &variable("_RESTART")])
            .status()
            .unwrap()
            .success()
    );
    for worker in [paused, steady] {
        let ran = worker.wait().expect(4).says("the database is back");
        assert!(!ran.stderr.contains("ci-db-password"));
    }

    let (bill, report) = (sandbox.bill(), user.report(&job));
    let (confirmed, in_doubt) = (
        credits(&report["charged"]),
        credits(&report["unconfirmed"]["possible"]),
    );
    assert!(
        (confirmed..=900).contains(&bill.credits) && confirmed + in_doubt == 900 && in_doubt <= 12,
        "{confirmed} + {in_doubt}"
    );
    user.run(&format!("run urls.txt --job {job} -o out.jsonl"));
    let outcomes = user.outcomes("out.jsonl");
    assert_eq!(
        (
            count(&outcomes, "ok") as u64,
            count(&outcomes, "unconfirmed") as u64
        ),
        (1000 - in_doubt, in_doubt)
    );
    assert!(sandbox.bill().paid_twice().is_empty());
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn workers_share_one_limit_and_an_empty_balance_stops_them_all() {
    let _shared = SERVER.read();
    for (flags, peak) in [("", 12), ("--concurrency 7", 7)] {
        let sandbox = sandbox(Config {
            cap: 12,
            balance: Some(300),
            ..taking(250)
        });
        let (user, job) = (User::of(sandbox.url()).listing(&urls(1000)), new_job());
        let workers = [(); 3].map(|()| user.start(&format!("run urls.txt --job {job} {flags}")));
        for worker in workers {
            assert!(
                !worker
                    .wait()
                    .expect(3)
                    .says("This run fetched")
                    .stderr
                    .contains("fetched 0 "),
                "each worker gets a share"
            );
        }
        let bill = sandbox.bill();
        assert_eq!(
            (bill.peak_in_flight, bill.rejected, bill.paid_twice().len()),
            (peak, 0, 0)
        );
        user.run(&format!("export {job} -o out.jsonl"))
            .expect(1)
            .says("300 ok, 700 pending");
    }
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn tls_and_the_usual_variables_work_and_the_password_is_never_shown() {
    let _shared = SERVER.read();
    let url = url::Url::parse(&variable("")).unwrap();
    let user = User::without_keys()
        .listing(&urls(3))
        .with("PGHOST", "localhost")
        .with("PGPORT", &url.port().unwrap().to_string());
    let user = user
        .with("PGUSER", url.username())
        .with("PGPASSWORD", url.password().unwrap())
        .with("PGSSLMODE", "verify-full");
    let run = format!(
        "run urls.txt --provider sandbox --job postgres:///postgres#t{}",
        fastrand::u64(..)
    );
    user.run(&run).expect(5).says("certificate");
    let user = user.with("PGSSLROOTCERT", &variable("_ROOT"));
    user.run(&run).expect(0);
    let user = user.with("PGSSLMODE", "verify_full");
    user.run(&run).expect(2).says("which is no mode");
    let user = user.with("PGSSLMODE", "require");
    user.run(&run).expect(0);
    user.run("report postgres:///postgres#nothing")
        .expect(2)
        .says("no job `nothing`");
    assert!(
        !user
            .run("report postgres://surefetch:wr0ng@localhost/postgres#a -vv")
            .expect(5)
            .stderr
            .contains("wr0ng")
    );
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn a_fleet_shares_what_it_may_lose_on_a_host() {
    let _shared = SERVER.read();
    let sandbox = sandbox(Config {
        cap: 10,
        gone_hosts: vec!["shop0.example".into()],
        ..taking(30)
    });
    let user = User::of(sandbox.url()).listing(&urls(1500));
    let command = format!("run urls.txt --job {}", new_job());
    for worker in [
        user.start(&command),
        user.start(&command),
        user.start(&command),
    ] {
        worker.wait().expect(4).says("--keep-going");
    }
    let lost = sandbox.bill().credits - 1200;
    assert!(lost <= 100 + 10, "{lost}");
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn workers_learn_tiers_together() {
    use crate::escalation::{assert_no_tier_was_bought_twice, pages_of};
    let _shared = SERVER.read();
    let sandbox = sandbox(taking(60));
    let user =
        User::of(sandbox.url()).listing(&pages_of(&["plain", "render", "stealthy", "both"], 150));
    let job = new_job();
    let first = user.start(&format!(
        "run urls.txt --job {job} --select price=.price --escalate"
    ));
    until(|| sandbox.bill().requests > 0);
    for worker in [
        user.start(&format!("run --job {job}")),
        user.start(&format!("run --job {job}")),
        first,
    ] {
        worker.wait().expect(0);
    }
    assert_no_tier_was_bought_twice(&sandbox.bill());
    assert!(
        sandbox.bill().credits <= 165 * (1 + 5 + 10 + 25),
        "{}",
        sandbox.bill().credits
    );
}

fn psql(statements: &str) {
    let status = std::process::Command::new("psql")
        .args([&variable(""), "-qv", "ON_ERROR_STOP=1", "-c", statements])
        .status();
    assert!(status.unwrap().success());
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn a_root_certificate_in_the_usual_place_is_checked_under_require() {
    let _shared = SERVER.read();
    let user = User::without_keys().listing(&urls(3));
    let home = user.path("").display().to_string();
    let user = user.with("HOME", &home).with("PGSSLMODE", "require");
    let run = format!("run urls.txt --provider sandbox --job {}", new_job());
    user.run(&run).expect(0);
    std::fs::create_dir(user.path(".postgresql")).unwrap();
    let another = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=another -keyout key -out .postgresql/root.crt";
    user.start_program("openssl", another.split(' '))
        .wait()
        .expect(0);
    user.run(&run).expect(5).says("certificate");
    std::fs::copy(variable("_ROOT"), user.path(".postgresql/root.crt")).unwrap();
    user.run(&run).expect(0);
}

#[test]
#[ignore = "needs the PostgreSQL server in SUREFETCH_TEST_POSTGRES"]
fn a_revoked_permission_ends_the_run_and_is_not_waited_out() {
    let _shared = SERVER.read();
    let sandbox = sandbox(Config {
        cap: 4,
        ..taking(50)
    });
    let name = format!("r{}", fastrand::u64(..));
    psql(&format!(
        "CREATE ROLE {name} LOGIN PASSWORD 'its-password'; GRANT CREATE ON DATABASE postgres TO {name}"
    ));
    let address = variable("");
    let (_, server) = address.split_once('@').unwrap();
    let user = User::of(sandbox.url()).listing(&urls(2000));
    let running = user.start(&format!(
        "run urls.txt --job postgres://{name}:its-password@{server}#{name}"
    ));
    until(|| sandbox.bill().credits > 10);
    psql(&format!(
        "REVOKE ALL ON surefetch_{name}.attempts FROM {name}"
    ));
    running.wait().expect(5).says("permission denied");
}
