//! Tables, with every value under its own heading.

use std::rc::Rc;

use super::lines::Lines;
use super::{Converter, Markup};
use crate::dom::Node;
use crate::limits::TooComplex;
use crate::text::{Layout, layout, leaves_a_gap};

/// Pages write a huge `colspan` to mean "all columns".
const WIDEST_CELL: usize = 100;

/// Whether it is a table of values, and not one that only lays out a page.
pub(super) fn holds_data(table: Node<'_>) -> bool {
    let is_for_layout = matches!(table.attribute("role"), Some("presentation" | "none"));
    let holds_a_table = || {
        table
            .elements()
            .skip(1)
            .any(|inner| inner.name() == "table")
    };
    let has_headings = rows(table).next().is_some_and(is_heading);
    !is_for_layout
        && (has_headings || !holds_a_table())
        && rows(table).any(|row| cells(row).nth(1).is_some())
}

pub(super) fn write(
    table: Node<'_>,
    converter: Converter<'_>,
    room: usize,
) -> Result<String, TooComplex> {
    let mut grid = Grid {
        converter,
        room,
        width: 0,
        rows: Vec::new(),
        from_above: Vec::new(),
    };
    for row in rows(table) {
        grid.width = grid.width.max(cells(row).count());
    }
    let heading_rows = rows(table).take_while(|row| is_heading(*row)).count();
    let mut section = None;
    for row in rows(table) {
        // No cell spans from one section into the next.
        if row.parent() != std::mem::replace(&mut section, row.parent()) {
            grid.from_above.clear();
        }
        grid.add(row)?;
    }

    let mut text = String::new();
    if let Some(caption) = table.children().find(|child| child.name() == "caption") {
        text = grid.text_of(caption)? + "\n\n";
    }
    let heading_rows = if heading_rows == grid.rows.len() {
        1
    } else {
        heading_rows
    };
    let (headings, body) = grid.rows.split_at(heading_rows);
    let width = grid.rows.iter().map(Vec::len).max().unwrap_or(0);
    let headings = merged(headings, width);
    if converter.markup == Markup::Markdown {
        text += &format!(
            "| {} |\n|{}\n",
            headings.join(" | "),
            " --- |".repeat(width)
        );
    } else if heading_rows > 0 {
        text += &format!("{}\n", headings.join("\t"));
    }
    for row in body
        .iter()
        .filter(|row| row.iter().any(|cell| !cell.is_empty()))
    {
        text += &match converter.markup {
            Markup::Markdown => format!("| {} |\n", row.join(" | ")),
            Markup::Text => format!("{}\n", row.join("\t")),
        };
    }
    Ok(text)
}

struct Grid<'a> {
    converter: Converter<'a>,
    /// How many more bytes may be written.
    room: usize,
    /// The most cells in a row.
    width: usize,
    rows: Vec<Vec<Rc<str>>>,
    /// For each column, the cell that reaches down from above, and for how many more rows.
    from_above: Vec<(Rc<str>, usize)>,
}

impl Grid<'_> {
    /// A cell that spans several places is written in each, but for one that is the whole row, such as a subheading.
    fn add(&mut self, row: Node<'_>) -> Result<(), TooComplex> {
        let mut line = Vec::new();
        let is_one_cell = cells(row).nth(1).is_none();
        for cell in cells(row) {
            while self
                .from_above
                .get(line.len())
                .is_some_and(|(_, rows)| *rows > 0)
            {
                self.fill_from_above(&mut line)?;
            }
            let text: Rc<str> = self.text_of(cell)?.into();
            let more_rows = span(cell, "rowspan").checked_sub(1).unwrap_or(usize::MAX);
            let mut columns = span(cell, "colspan").clamp(1, WIDEST_CELL.max(self.width));
            if is_one_cell && line.is_empty() && more_rows == 0 {
                columns = 1;
            }
            for _ in 0..columns {
                if more_rows > 0 {
                    self.from_above.resize(
                        self.from_above.len().max(line.len() + 1),
                        Default::default(),
                    );
                    self.from_above[line.len()] = (text.clone(), more_rows);
                }
                self.place(text.clone(), &mut line)?;
            }
        }
        while line.len() < self.from_above.len() {
            self.fill_from_above(&mut line)?;
        }
        while self.from_above.pop_if(|(_, rows)| *rows == 0).is_some() {}
        self.rows.push(line);
        Ok(())
    }

    fn fill_from_above(&mut self, line: &mut Vec<Rc<str>>) -> Result<(), TooComplex> {
        let (text, rows) = &mut self.from_above[line.len()];
        let text = if *rows > 0 {
            text.clone()
        } else {
            Rc::default()
        };
        *rows = rows.saturating_sub(1);
        self.place(text, line)
    }

    fn place(&mut self, text: Rc<str>, line: &mut Vec<Rc<str>>) -> Result<(), TooComplex> {
        self.room = self
            .room
            .checked_sub(text.len() + size_of_val(&text))
            .ok_or(TooComplex::Output)?;
        line.push(text);
        Ok(())
    }

    fn text_of(&self, cell: Node<'_>) -> Result<String, TooComplex> {
        if layout(cell) == Layout::Hidden {
            return Ok(String::new());
        }
        self.converter
            .write(cell, Lines::of_cell(self.converter.markup), self.room)
    }
}

/// Markdown has one row of headings, so each column's are joined.
fn merged(rows: &[Vec<Rc<str>>], width: usize) -> Vec<String> {
    let mut columns: Vec<Vec<&str>> = vec![Vec::new(); width];
    for row in rows {
        for (column, text) in columns.iter_mut().zip(row) {
            if !text.is_empty() && column.last() != Some(&&**text) {
                column.push(text);
            }
        }
    }
    columns.iter().map(|column| column.join(" / ")).collect()
}

fn rows(table: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    let named = move |name| {
        table
            .children()
            .filter(move |section| section.name() == name)
    };
    let in_order = ["thead", "tbody", "tfoot"].into_iter().flat_map(named);
    let sections = in_order.filter(|section| layout(*section) != Layout::Hidden);
    sections
        .flat_map(Node::children)
        .filter(|row| row.name() == "tr" && layout(*row) != Layout::Hidden)
}

fn cells(row: Node<'_>) -> impl Iterator<Item = Node<'_>> {
    row.children().filter(|cell| {
        matches!(cell.name(), "td" | "th")
            && (layout(*cell) != Layout::Hidden || leaves_a_gap(*cell))
    })
}

/// The corner above the rows' own headings is often an empty `<td>`.
fn is_heading(row: Node<'_>) -> bool {
    let is_in_head = row
        .parent()
        .is_some_and(|section| section.name() == "thead");
    let mut rest = cells(row)
        .skip_while(|cell| cell.name() == "td" && cell.first_child().is_none())
        .peekable();
    is_in_head || (rest.peek().is_some() && rest.all(|cell| cell.name() == "th"))
}

fn span(cell: Node<'_>, attribute: &str) -> usize {
    cell.attribute(attribute)
        .and_then(|count| count.trim().parse().ok())
        .unwrap_or(1)
}
