//! Following a job while it runs.

use std::time::Duration;

use surefetch::CancellationToken;
use surefetch_page::Selectors;

use crate::error::Result;
use crate::job::Job;
use crate::model::record::Record;
use crate::records::Entry;
use crate::runner::{Progress, Switches};
use crate::store::Address;

/// Their pages are in memory together.
const RECORDS_AT_ONCE: u64 = 32;
const PAUSE_FOR_A_ROW: Duration = Duration::from_millis(50);

/// A running job's progress, records and stop. Clones follow the same job.
#[derive(Clone, Debug)]
pub struct JobHandle {
    switches: Switches,
    address: Address,
    selectors: Selectors,
    is_over: CancellationToken,
}

impl JobHandle {
    pub(super) fn new(
        switches: &Switches,
        address: Address,
        selectors: Selectors,
        is_over: CancellationToken,
    ) -> JobHandle {
        JobHandle {
            switches: switches.clone(),
            address,
            selectors,
            is_over,
        }
    }

    /// How far this worker has come.
    pub fn progress(&self) -> Progress {
        self.switches.progress.lock().clone()
    }

    /// Stops sending. The pages in flight are waited for.
    pub fn stop(&self) {
        self.switches.stop.cancel();
    }

    /// Stops at once. The pages in flight become unconfirmed.
    pub fn abort(&self) {
        self.switches.abort.cancel();
    }

    /// The records in the list's order, each as soon as its row has an outcome.
    ///
    /// They are read back from the job, so a slow reader holds up no slot and loses nothing.
    pub fn records(&self) -> Result<Records> {
        Ok(Records {
            job: Job::open(&self.address)?,
            handle: self.clone(),
            ready: Vec::new().into_iter(),
            last_row: 0,
            has_ended: false,
        })
    }
}

/// A running job's records. It blocks while the next row is being fetched.
pub struct Records {
    job: Job,
    handle: JobHandle,
    ready: std::vec::IntoIter<Record>,
    last_row: u64,
    has_ended: bool,
}

impl Records {
    /// Reads the rows that have an outcome, up to the first that has none. Once the run is over, all have one.
    fn read_more(&mut self) -> Result<()> {
        let is_over = self.handle.is_over.is_cancelled();
        let mut entries = self.job.entries(self.last_row, RECORDS_AT_ONCE)?;
        // A crawl may add rows until it is over.
        self.has_ended = entries.is_empty() && (is_over || self.job.list.follow.is_none());
        if !is_over && let Some(awaited) = entries.iter().position(Entry::is_awaited) {
            entries.truncate(awaited);
        }
        if entries.is_empty() && !self.has_ended {
            std::thread::sleep(PAUSE_FOR_A_ROW);
        }
        self.ready = self
            .job
            .unpack(&entries, &self.handle.selectors)?
            .into_iter();
        Ok(())
    }
}

impl Iterator for Records {
    type Item = Result<Record>;

    fn next(&mut self) -> Option<Result<Record>> {
        while !self.has_ended {
            if let Some(record) = self.ready.next() {
                self.last_row = record.row;
                return Some(Ok(record));
            }
            if let Err(error) = self.read_more() {
                self.has_ended = true;
                return Some(Err(error));
            }
        }
        None
    }
}
