//! A job's report in words: for a terminal, a spreadsheet and a web page.

pub mod cost;
pub mod csv;
pub mod html;
pub mod table;
