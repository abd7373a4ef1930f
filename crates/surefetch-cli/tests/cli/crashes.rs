//! Kills, signals, full disks, and the spreadsheet story that has them all.

use crate::support::*;

const RUN: &str = "run urls.txt -o out.jsonl";

#[test]
fn kills_at_random_points_never_buy_a_page_twice() {
    let mut random = fastrand::Rng::with_seed(7);
    let sandbox = sandbox(Config {
        cap: 8,
        flaky: 0.1,
        seed: 7,
        ..taking(10)
    });
    let (user, mut kills) = (User::of(sandbox.url()).listing(&urls(600)), 0);
    while sandbox.bill().credits < 450 {
        let (mut run, goal) = (user.start(RUN), sandbox.bill().credits + random.u64(..50));
        until(|| sandbox.bill().credits >= goal);
        std::thread::sleep(std::time::Duration::from_micros(random.u64(..15_000)));
        run.child().kill().unwrap();
        run.wait();
        kills += 1;
    }
    user.run(&format!("{RUN} --retries 9 --retry-max-wait 1ms"))
        .expect(1)
        .says("may have cost up to")
        .says("--resend-unconfirmed");

    let (bill, report, outcomes) = (
        sandbox.bill(),
        user.report("urls.txt.surefetch"),
        user.outcomes("out.jsonl"),
    );
    let (confirmed, in_doubt) = (
        credits(&report["charged"]),
        credits(&report["unconfirmed"]["possible"]),
    );
    assert!(
        (confirmed..=confirmed + in_doubt).contains(&bill.credits),
        "{confirmed} + {in_doubt} against {}",
        bill.credits
    );
    assert_eq!(
        (
            bill.paid_twice(),
            count(&outcomes, "ok") as u64,
            count(&outcomes, "unconfirmed") as u64
        ),
        (vec![], confirmed, in_doubt)
    );
    assert!(confirmed + in_doubt == 600 && in_doubt <= kills * 8);
}

#[test]
fn a_page_that_waits_to_retry_is_not_unconfirmed_by_a_crash() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&[format!("{URL}?sandbox=503:30,ok")]);
    let run = user.start(RUN);
    until(|| sandbox.bill().requests == 1 && user.report("urls.txt.surefetch")["requests"] == 1);
    user.run(RUN).expect(2).says("another run is using");
    drop(run);
    user.run(RUN).expect(0);
}

#[test]
fn the_first_signal_waits_for_pages_in_flight() {
    for signal in ["INT", "TERM"] {
        let sandbox = sandbox(Config {
            cap: 5,
            ..taking(300)
        });
        let user = User::of(sandbox.url()).listing(&urls(200));
        let mut run = user.start(RUN);
        until(|| sandbox.bill().credits >= 8);
        run.signal(signal);
        run.wait().expect(130);
        let (outcomes, bought) = (user.outcomes("out.jsonl"), sandbox.bill().credits as usize);
        assert_eq!(
            (count(&outcomes, "ok"), count(&outcomes, "pending")),
            (bought, 200 - bought)
        );
    }
}

#[test]
fn a_second_signal_stops_at_once_and_still_writes_the_output() {
    let server = replay([Act::Hang]);
    let user = User::of(server.url()).listing(&urls(20));
    let mut run = user.start(RUN);
    until(|| server.seen().len() == 5);
    run.signal("INT");
    run.await_line("Stopping");
    run.signal("INT");
    run.wait().expect(130).says("5 credits");
    assert_eq!(count(&user.outcomes("out.jsonl"), "unconfirmed"), 5);
}

#[test]
fn a_full_disk_stops_the_spending_at_once() {
    let sandbox = sandbox(Config {
        cap: 5,
        page_bytes: 100_000,
        ..taking(5)
    });
    let user = User::of(sandbox.url()).listing(&urls(300));
    let limited = format!(
        "ulimit -f 4000; exec {} run urls.txt",
        env!("CARGO_BIN_EXE_surefetch")
    );
    user.start_program("sh", ["-c", &limited])
        .wait()
        .expect(5)
        .says("make room");
    let stored = user.report("urls.txt.surefetch")["outcomes"]["ok"]
        .as_u64()
        .unwrap();
    assert!(
        stored > 0 && sandbox.bill().credits <= stored + 5,
        "{stored} stored of {}",
        sandbox.bill().credits
    );
    user.run("run urls.txt").says("unconfirmed");
    assert!(sandbox.bill().paid_twice().is_empty() && sandbox.bill().credits >= 295);
}

/// A colleague's spreadsheet over five shops. The laptop dies, the balance runs out, one shop has redesigned its
/// page, and finance asks for the cost of each shop.
#[test]
fn the_spreadsheet_story() {
    let sandbox = sandbox(Config {
        cap: 10,
        balance: Some(400),
        redesigned_hosts: vec!["shop3.example".into()],
        ..taking(10)
    });
    let user = User::of(sandbox.url());
    let rows = urls(500)
        .into_iter()
        .enumerate()
        .map(|(n, url)| format!("{n:05};Caf\u{e9} {n};{}\r\n", url.replace("https://", "")));
    let sheet = format!(
        "Preisliste;;\r\n\r\nSKU;Name;Produkt\r\n{}",
        rows.collect::<String>()
    );
    user.write(
        "products.csv",
        sheet.chars().map(|latin1| latin1 as u8).collect::<Vec<_>>(),
    );
    let command = "run products.csv -o priced.csv --select title=h1 --select price=.price";

    let mut laptop = user.start(command);
    laptop.await_line("no match for price on one of the first pages of shop3.example");
    until(|| sandbox.bill().credits >= 250);
    drop(laptop);
    user.run(command).expect(3).says("AUTH004");
    sandbox.set_balance(None);
    user.run(command)
        .expect(1)
        .says("unconfirmed: sent, but no whole answer came")
        .says("Next: run again with a better --select");
    assert!(sandbox.bill().paid_twice().is_empty());
    let in_doubt = user.report("products.csv.surefetch")["outcomes"]["unconfirmed"]
        .as_u64()
        .unwrap();
    user.run(&format!(
        "{command} --select price@shop3.example=.amount --resend-unconfirmed"
    ))
    .expect(0);
    assert!(in_doubt <= 10 && sandbox.bill().credits <= 500 + in_doubt);

    let priced = user.read("priced.csv");
    let mut lines = priced
        .lines()
        .map(|line| line.split(';').collect::<Vec<_>>());
    assert_eq!(
        lines.next().unwrap()[..6],
        [
            "\u{feff}SKU",
            "Name",
            "Produkt",
            "title",
            "price",
            "outcome"
        ]
    );
    assert_eq!(lines.clone().count(), 500);
    for (n, row) in lines.enumerate() {
        assert_eq!(
            (row[0], row[1], row[5]),
            (&*format!("{n:05}"), &*format!("Café {n}"), "ok")
        );
        assert!(!row[3].is_empty() && row[4].parse::<f64>().is_ok());
    }
    let report = user.report("products.csv.surefetch");
    let shops: Vec<_> = report["hosts"]
        .as_array()
        .unwrap()
        .iter()
        .map(|host| host["charged"]["usd"].as_str().unwrap())
        .collect();
    assert_eq!(
        (shops, credits(&report["unconfirmed"]["possible"])),
        (vec!["0.07"; 5], in_doubt)
    );
}
