//! Writes a job's records. While one batch is rendered on all cores and written, the next is read.

use std::io::Write;
use std::sync::mpsc::{self, SyncSender};

use rayon::prelude::*;

use super::output::{Output, write_to};
use super::table::Table;
use super::{Cell, folder, table};
use crate::error::Result;
use crate::model::record::{Lens, Outcome, Outcomes, Problem};
use crate::records::{Bodies, Entry, Reader, Versions};
use crate::store::{ListInfo, Store, in_batches};

/// A core that has finished its part can take another's, since pages differ in size.
const PARTS_PER_CORE: usize = 4;
/// A part keeps no more room than this for the next batch.
const LINE_BYTES_KEPT: usize = 2 << 20;

/// What an export wrote.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Exported {
    /// Its records by outcome.
    pub outcomes: Outcomes,
    /// How many of the versions that were asked for are no longer kept.
    pub pruned: u64,
    /// Each page whose mark for a missing field is out of date, with the right one.
    pub(crate) new_marks: Vec<(i64, bool)>,
}

pub(crate) struct Export<'a> {
    pub list: &'a ListInfo,
    /// Without one, the records are only counted.
    pub output: Option<&'a Output>,
    pub lens: &'a Lens,
    pub versions: Versions,
    pub omits_bodies: bool,
}

struct Batch {
    entries: Vec<Entry>,
    bodies: Option<Bodies>,
}

/// What one core makes of its part of a batch. It serves batch after batch, since fresh memory for each would cost more
/// than filling it does.
#[derive(Default)]
struct Rendered {
    lines: Vec<u8>,
    rows: Vec<Vec<Cell>>,
    /// One for each entry.
    tallies: Vec<Tally>,
}

struct Tally {
    outcome: Outcome,
    is_pruned: bool,
}

impl Export<'_> {
    pub fn write(&self, store: &mut Store) -> Result<Exported> {
        store.expect_rows()?;
        let reader = Reader::new(store, self.list, self.versions, 0)?;
        write_to(self.output, |out| self.write_records(store, reader, out))
    }

    fn write_records(
        &self,
        store: &mut Store,
        reader: Reader,
        out: &mut dyn Write,
    ) -> Result<Exported> {
        let mut table = Table::of(
            self.output,
            &self.list.layout,
            table::result_columns(self.lens.check.fields(), self.list.follow.is_some()),
        )?;
        let (sender, batches) = mpsc::sync_channel(0);
        std::thread::scope(|scope| {
            let reading = scope.spawn(move || self.read_batches(store, reader, &sender));
            let mut exported = Exported::default();
            let mut parts = Vec::new();
            parts.resize_with(
                PARTS_PER_CORE * rayon::current_num_threads(),
                Rendered::default,
            );
            for batch in batches {
                self.write_batch(&batch, &mut parts, out, &mut table, &mut exported)?;
            }
            exported.pruned += reading
                .join()
                .unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
            if let Some(table) = table {
                table.finish(out)?;
            }
            Ok(exported)
        })
    }

    /// Returns how many versions it left out, as pruned. It ends early once the writer has failed.
    fn read_batches(
        &self,
        store: &mut Store,
        mut reader: Reader,
        writer: &SyncSender<Batch>,
    ) -> Result<u64> {
        let needs_pages = self.needs_pages();
        loop {
            let entries = reader.next(store, u64::MAX)?;
            if entries.is_empty() {
                return Ok(reader.pruned);
            }
            for entries in in_batches(
                entries,
                |entry| if needs_pages { entry.body_size() } else { 0 },
            ) {
                let mut bodies = None;
                if needs_pages {
                    bodies = Some(store.bodies(entries.iter().filter_map(Entry::body_id))?);
                }
                if writer.send(Batch { entries, bodies }).is_err() {
                    return Ok(reader.pruned);
                }
            }
        }
    }

    /// An earlier version must be looked for even where it is not written, to tell whether it was pruned.
    fn needs_pages(&self) -> bool {
        let writes_pages = match self.output {
            None | Some(Output::Csv(_) | Output::Workbook(_)) => false,
            Some(Output::Folder(_)) => true,
            Some(Output::Stdout | Output::JsonLines(_)) => !self.omits_bodies,
        };
        writes_pages || self.lens.needs_pages() || matches!(self.versions, Versions::AsOf(_))
    }

    fn write_batch(
        &self,
        Batch { entries, bodies }: &Batch,
        parts: &mut [Rendered],
        out: &mut dyn Write,
        table: &mut Option<Table>,
        exported: &mut Exported,
    ) -> Result<()> {
        let part_size = entries.len().div_ceil(parts.len());
        let work = entries.par_chunks(part_size).zip(&mut *parts);
        work.try_for_each(|(entries, rendered)| {
            let render = |entry| self.render(entry, bodies.as_ref(), rendered);
            entries.iter().try_for_each(render)
        })?;
        for (entries, rendered) in entries.chunks(part_size).zip(parts) {
            out.write_all(&rendered.lines)?;
            rendered.lines.clear();
            rendered.lines.shrink_to(LINE_BYTES_KEPT);
            if let Some(table) = table {
                rendered
                    .rows
                    .drain(..)
                    .try_for_each(|row| table.add(&row))?;
            }
            for (entry, tally) in entries.iter().zip(rendered.tallies.drain(..)) {
                exported.count(entry, tally);
            }
        }
        Ok(())
    }

    fn render(&self, entry: &Entry, bodies: Option<&Bodies>, into: &mut Rendered) -> Result<()> {
        let layout = &self.list.layout;
        let record = entry.record(layout, self.lens, bodies)?;
        let is_pruned = record
            .fetch
            .error
            .as_ref()
            .is_some_and(|problem| problem.code == Problem::PRUNED);
        into.tallies.push(Tally {
            outcome: record.outcome,
            is_pruned,
        });
        let Some(output) = self.output else {
            return Ok(());
        };
        for record in record.into_items() {
            match output {
                Output::Csv(_) | Output::Workbook(_) => {
                    let results = table::result_cells(self.lens.check.fields(), &record);
                    into.rows.push(table::row(layout, &entry.cells()?, results));
                }
                Output::Folder(folder) => {
                    let line = folder::write_page(folder, entry, &record, self.versions)?;
                    into.lines.extend(line);
                }
                Output::Stdout | Output::JsonLines(_) if self.omits_bodies => {
                    into.lines.extend(record.json_line_without_body());
                }
                Output::Stdout | Output::JsonLines(_) => record.append_json_line(&mut into.lines),
            }
        }
        Ok(())
    }
}

impl Exported {
    fn count(&mut self, entry: &Entry, Tally { outcome, is_pruned }: Tally) {
        self.outcomes.add(outcome, 1);
        self.pruned += u64::from(is_pruned);
        let lacks_field = outcome == Outcome::ParseFailed;
        if let Some(page) = entry.page
            && entry.is_first()
            && page.work.attainment.lacks_field != lacks_field
        {
            self.new_marks.push((page.id, lacks_field));
        }
    }
}
