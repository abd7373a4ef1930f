//! An open job: its transactions, and its one row of shared state.

use std::time::Duration;

use super::control::Control;
use super::db::{Db, Patience, WithId, columns, values};
use crate::error::Result;
use crate::json::to_json;
use crate::model::Millis;
use crate::model::run::Run;

pub(crate) struct Store {
    pub(super) db: Db,
    pub(super) lease: Duration,
    /// This process's number in the job, or 0 until it has joined.
    pub(super) worker: i64,
    /// The last edition of the lessons that it has read.
    pub(super) lessons_edition: i64,
}

columns! {
    struct ControlRow in "job" {
        control: String,
        books_since: Millis,
        now: Millis,
    }
}

impl Store {
    pub fn is_shared(&self) -> bool {
        self.db.is_shared()
    }

    pub fn lease(&self) -> Duration {
        self.lease
    }

    pub fn set_patience(&mut self, patience: Patience) {
        self.db.set_patience(patience);
    }

    pub(super) fn transaction<T>(
        &mut self,
        work: impl FnOnce(&mut Store) -> Result<T>,
    ) -> Result<T> {
        self.in_transaction(|store| {
            let done = work(store)?;
            store.db.commit()?;
            Ok(done)
        })
    }

    /// Work that only other workers need to see at once. In a file it shares the next commit's sync.
    pub(super) fn by_the_next_sync<T>(
        &mut self,
        work: impl FnOnce(&mut Store) -> Result<T>,
    ) -> Result<T> {
        if self.is_shared() {
            self.transaction(work)
        } else {
            self.in_transaction(work)
        }
    }

    /// Work that is rolled back if it fails, and otherwise left for the next transaction to commit.
    pub(super) fn in_transaction<T>(
        &mut self,
        work: impl FnOnce(&mut Store) -> Result<T>,
    ) -> Result<T> {
        self.db.begin()?;
        let result = work(self);
        if result.is_err() {
            self.db.roll_back();
        }
        result
    }

    /// A transaction that holds the job's lock, and saves the shared state at its end.
    pub(super) fn under_lock<T>(
        &mut self,
        work: impl FnOnce(&mut Store, &mut Control) -> Result<T>,
    ) -> Result<T> {
        self.transaction(|store| {
            let mut control = store.lock()?;
            let done = work(store, &mut control)?;
            store.save(&control)?;
            Ok(done)
        })
    }

    pub(super) fn lock(&mut self) -> Result<Control> {
        self.read_control(self.db.dialect().for_update)
    }

    /// The shared state for a reader, without the workers that are gone.
    pub(super) fn peek(&mut self) -> Result<Control> {
        let mut control = self.read_control("")?;
        self.drop_the_dead(&mut control);
        Ok(control)
    }

    fn read_control(&mut self, locking: &str) -> Result<Control> {
        let sql = format!(
            "SELECT control, books_since, {} FROM job {locking}",
            self.db.dialect().now
        );
        let ControlRow {
            control,
            books_since,
            now,
        } = self.db.one(&sql, &[])?;
        Ok(Control {
            books_since,
            now,
            ..serde_json::from_str(&control)?
        })
    }

    pub(super) fn now(&mut self) -> Result<Millis> {
        let sql = format!("SELECT {}", self.db.dialect().now);
        self.db.one(&sql, &[])
    }

    pub(super) fn save(&mut self, control: &Control) -> Result<()> {
        self.db.execute(
            "UPDATE job SET control = $1, books_since = $2",
            values![&*to_json(control), control.books_since],
        )
    }

    /// Removes the workers that are gone. A file has one worker, so any other on record has died.
    pub(super) fn drop_the_dead(&self, control: &mut Control) {
        if self.db.is_run_elsewhere() {
            return;
        }
        let now = control.now;
        control.workers.retain(|&id, worker| {
            id == self.worker || (self.is_shared() && worker.lease_ends > now)
        });
    }

    pub(super) fn renew_lease(&self, control: &mut Control) {
        control.workers.entry(self.worker).or_default().lease_ends =
            control.now + self.lease.as_millis() as Millis;
    }

    /// The newest run that had started by this moment.
    pub fn run_at(&mut self, moment: Millis) -> Result<Option<WithId<Run>>> {
        Ok(self
            .db
            .select(
                "WHERE started_at <= $1 ORDER BY id DESC LIMIT 1",
                values![moment],
            )?
            .pop())
    }

    pub fn last_run(&mut self) -> Result<Option<WithId<Run>>> {
        self.run_at(Millis::MAX)
    }

    pub fn run_before(&mut self, run: i64) -> Result<Option<WithId<Run>>> {
        Ok(self
            .db
            .select("WHERE id < $1 ORDER BY id DESC LIMIT 1", values![run])?
            .pop())
    }

    pub(super) fn start_run(&mut self, control: &mut Control, run: Run) -> Result<()> {
        control.run += 1;
        self.db.insert(
            [&WithId {
                id: control.run,
                row: run,
            }],
            "",
        )
    }
}
