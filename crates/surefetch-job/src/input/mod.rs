//! Lists of URLs, as people really save them: text, CSV, TSV, JSON Lines, xlsx and sitemaps.

mod columns;
mod error;
mod gzip;
mod json_lines;
mod layout;
mod list;
mod quoting;
mod row;
mod row_options;
mod separator;
mod sheet;
mod sitemap;
mod text;
mod url_cell;

pub use error::InputError;
pub(crate) use layout::add_column;
pub use layout::{FileFormat, Layout, ReadOptions, Separator};
pub use list::List;
pub use row::ListRow;
pub(crate) use row::{cell_text, parse_cells};
pub use row_options::{BadRowOption, RowOptions};
pub(crate) use row_options::{OptionColumns, check_repeats};
