//! A job that is moved, copied or damaged, and outputs that replace something.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::stores::open_leaving_the_log;
use crate::support::*;

const JOB: &str = "urls.txt.surefetch";

fn killed_run() -> (Sandbox, User) {
    let sandbox = sandbox(taking(20));
    let user = User::of(sandbox.url()).listing(&urls(600));
    let run = user.start("run urls.txt");
    until(|| sandbox.bill().credits > 200);
    drop(run);
    until(|| sandbox.bill().in_flight == 0);
    (sandbox, user)
}

fn finishes_without_paying_twice(user: &User, sandbox: &Sandbox, job: &str) {
    user.run(&format!("run urls.txt --job {job} -o out.jsonl"));
    assert_eq!(count(&user.outcomes("out.jsonl"), "pending"), 0);
    assert!(sandbox.bill().paid_twice().is_empty());
}

#[test]
fn a_job_that_is_parted_from_its_log_is_refused_on_both_sides() {
    let (sandbox, user) = killed_run();
    let requests = sandbox.bill().requests;
    fs::rename(user.path(JOB), user.path("moved")).unwrap();
    for command in [
        "run urls.txt --job moved",
        "report moved",
        "run urls.txt --job moved",
    ] {
        user.run(command).expect(2).says("moved-wal");
    }
    user.run("run urls.txt")
        .expect(2)
        .says("urls.txt.surefetch-wal");
    assert_eq!(sandbox.bill().requests, requests);

    fs::rename(user.path(&format!("{JOB}-wal")), user.path("moved-wal")).unwrap();
    finishes_without_paying_twice(&user, &sandbox, "moved");
}

#[test]
fn a_job_that_was_killed_while_it_copied_its_log_can_be_read_and_then_resumed() {
    let (sandbox, user) = killed_run();
    // A copy begins by setting this mark, and ends by taking it away.
    open_leaving_the_log(&user.path(JOB))
        .execute_batch("PRAGMA application_id = 0x53464A57")
        .unwrap();
    for _ in 0..2 {
        user.run(&format!("report {JOB}")).expect(0);
    }
    assert!(!user.path(&format!("{JOB}-wal")).exists());
    finishes_without_paying_twice(&user, &sandbox, JOB);
}

#[test]
fn a_log_that_another_copy_left_never_damages_a_whole_job() {
    let (sandbox, user) = killed_run();
    fs::copy(user.path(&format!("{JOB}-wal")), user.path("backup-wal")).unwrap();
    finishes_without_paying_twice(&user, &sandbox, JOB);
    fs::copy(user.path(JOB), user.path("backup")).unwrap();
    user.run("report backup").expect(2).says("another copy");
    fs::remove_file(user.path("backup-wal")).unwrap();
    finishes_without_paying_twice(&user, &sandbox, "backup");
}

#[test]
fn the_file_alone_is_enough_once_any_program_has_opened_it() {
    let (sandbox, user) = killed_run();
    let other_program = rusqlite::Connection::open(user.path(JOB)).unwrap();
    other_program
        .query_row("SELECT count(*) FROM pages", [], |_| Ok(()))
        .unwrap();
    drop(other_program);
    fs::copy(user.path(JOB), user.path("copy")).unwrap();
    finishes_without_paying_twice(&user, &sandbox, "copy");
}

#[test]
fn a_job_that_is_renamed_while_it_runs_keeps_every_page() {
    let sandbox = sandbox(taking(20));
    let user = User::of(sandbox.url()).listing(&urls(600));
    let run = user.start("run urls.txt");
    until(|| sandbox.bill().credits > 100);
    fs::rename(user.path(JOB), user.path("renamed")).unwrap();
    run.wait().expect(0);
    user.run("run urls.txt --job renamed").expect(0);
    assert_eq!(sandbox.bill().credits, 600);
}

#[test]
fn an_empty_or_cut_job_is_refused_with_the_true_cause() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&urls(200));
    user.run("run urls.txt").expect(0);
    let whole = fs::read(user.path(JOB)).unwrap();
    user.write(JOB, &whole[..whole.len() / 2]);
    user.run("run urls.txt")
        .expect(5)
        .says("damaged or cut short");
    user.write(JOB, "");
    user.run("run urls.txt").expect(2).says("is empty");
    assert_eq!(sandbox.bill().credits, 200);
}

#[test]
fn an_output_keeps_its_link_and_its_mode() {
    let sandbox = sandbox(Config::default());
    let user = User::of(sandbox.url()).listing(&urls(3));
    user.write("private.jsonl", "");
    fs::set_permissions(
        user.path("private.jsonl"),
        fs::Permissions::from_mode(0o600),
    )
    .unwrap();
    symlink("private.jsonl", user.path("link.jsonl")).unwrap();
    user.run("run urls.txt -o link.jsonl").expect(0);
    assert!(user.path("link.jsonl").is_symlink());
    assert_eq!(user.records("private.jsonl").len(), 3);
    assert_eq!(
        user.path("private.jsonl")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o600
    );
}

#[test]
#[cfg(target_os = "linux")]
fn an_export_that_is_stopped_or_killed_leaves_nothing_behind() {
    let sandbox = sandbox(Config {
        page_bytes: 100_000,
        ..Config::default()
    });
    let user = User::of(sandbox.url()).listing(&urls(150));
    fs::create_dir(user.path("out")).unwrap();
    let options = "-o out/pages.jsonl --select all[]=p";
    for (command, signal) in [
        (format!("run urls.txt {options}"), "INT"),
        (format!("export {JOB} {options}"), "KILL"),
    ] {
        let mut writing = user.start(&command);
        let files = format!("/proc/{}/fd", writing.child().id());
        let is_output = |file: fs::DirEntry| {
            let is_in_folder = file
                .path()
                .read_link()
                .is_ok_and(|path| path.starts_with(user.path("out")));
            is_in_folder && fs::metadata(file.path()).is_ok_and(|found| found.len() > 0)
        };
        until(|| fs::read_dir(&files).unwrap().flatten().any(is_output));
        writing.signal(signal);
        assert_ne!(writing.wait().code, 0);
        assert_eq!(fs::read_dir(user.path("out")).unwrap().count(), 0);
    }
}
