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

struct Rendered {
    outcome: Outcome,
    is_pruned: bool,
    lines: Vec<Vec<u8>>,
    rows: Vec<Vec<Cell>>,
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
            for batch in batches {
                self.write_batch(&batch, out, &mut table, &mut exported)?;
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
        out: &mut dyn Write,
        table: &mut Option<Table>,
        exported: &mut Exported,
    ) -> Result<()> {
        let rendered: Vec<_> = entries
            .par_iter()
            .map(|entry| self.render(entry, bodies.as_ref()))
            .collect();
        for (entry, rendered) in entries.iter().zip(rendered) {
            let Rendered {
                outcome,
                is_pruned,
                lines,
                rows,
            } = rendered?;
            for line in lines {
                out.write_all(&line)?;
            }
            if let Some(table) = table {
                rows.iter().try_for_each(|row| table.add(row))?;
            }
            exported.outcomes.add(outcome, 1);
            exported.pruned += u64::from(is_pruned);
            let lacks_field = outcome == Outcome::ParseFailed;
            if let Some(page) = entry.page
                && entry.is_first()
                && page.work.attainment.lacks_field != lacks_field
            {
                exported.new_marks.push((page.id, lacks_field));
            }
        }
        Ok(())
    }

    fn render(&self, entry: &Entry, bodies: Option<&Bodies>) -> Result<Rendered> {
        let layout = &self.list.layout;
        let record = entry.record(layout, self.lens, bodies)?;
        let is_pruned = record
            .fetch
            .error
            .as_ref()
            .is_some_and(|problem| problem.code == Problem::PRUNED);
        let mut rendered = Rendered {
            outcome: record.outcome,
            is_pruned,
            lines: Vec::new(),
            rows: Vec::new(),
        };
        let Some(output) = self.output else {
            return Ok(rendered);
        };
        for record in record.into_items() {
            let line = match output {
                Output::Csv(_) | Output::Workbook(_) => {
                    rendered.rows.push(table::row(
                        layout,
                        &entry.cells()?,
                        table::result_cells(self.lens.check.fields(), &record),
                    ));
                    continue;
                }
                Output::Folder(folder) => {
                    folder::write_page(folder, entry, &record, self.versions)?
                }
                Output::Stdout | Output::JsonLines(_) if self.omits_bodies => {
                    record.json_line_without_body()
                }
                Output::Stdout | Output::JsonLines(_) => record.json_line(),
            };
            rendered.lines.push(line);
        }
        Ok(rendered)
    }
}
