//! A page as Markdown or as plain text.

mod lines;
mod table;

use crate::dom::{Edge, Node};
use crate::limits::{self, TooComplex};
use crate::links::Base;
use crate::text::{Gap, Layout, layout, shown_text};
use lines::{Break, Lines};

/// What to make of a page.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Markup {
    /// GitHub's flavour of Markdown.
    Markdown,
    /// Paragraphs with no markup, and tables with tabs between their cells.
    Text,
}

#[derive(Clone, Copy)]
pub(crate) struct Converter<'a> {
    pub markup: Markup,
    pub base: &'a Base,
    /// By each node's index. It may be empty.
    pub is_left_out: &'a [bool],
}

impl Markup {
    pub(crate) fn content_type(self) -> &'static str {
        match self {
            Markup::Markdown => "text/markdown; charset=utf-8",
            Markup::Text => "text/plain; charset=utf-8",
        }
    }
}

impl<'a> Converter<'a> {
    pub fn new(markup: Markup, base: &'a Base) -> Converter<'a> {
        Converter {
            markup,
            base,
            is_left_out: &[],
        }
    }

    pub fn heading(self, title: &str) -> String {
        let mut lines = Lines::new(self.markup);
        lines.begin_heading(1);
        lines.text(title);
        lines.finish()
    }

    pub fn convert(self, top: Node<'_>) -> Result<String, TooComplex> {
        self.write(
            top,
            Lines::new(self.markup),
            limits::most_output(top.document.size),
        )
    }

    fn write(self, top: Node<'_>, lines: Lines, most: usize) -> Result<String, TooComplex> {
        let mut writer = Writer {
            converter: self,
            lines,
            most,
            lists: Vec::new(),
            spans: Vec::new(),
        };
        let mut walk = top.walk();
        while let Some(edge) = walk.next() {
            match edge {
                Edge::Open(node) => {
                    let is_hidden = node != top
                        && (layout(node) == Layout::Hidden
                            || self.is_left_out.get(node.id.index()) == Some(&true));
                    if is_hidden || writer.open(node)? == Opened::Done {
                        walk.skip_over(node);
                    }
                }
                Edge::Close(node) => writer.close(node),
            }
            if writer.lines.size() > most {
                return Err(TooComplex::Output);
            }
        }
        Ok(writer.lines.finish())
    }
}

#[derive(PartialEq, Eq)]
enum Opened {
    /// Its content has been written too.
    Done,
    ContentFollows,
}

struct Writer<'a, 'n> {
    converter: Converter<'a>,
    lines: Lines,
    most: usize,
    /// The next number of each open list, if it is numbered.
    lists: Vec<Option<i64>>,
    /// The elements whose spans are open, such as a link's.
    spans: Vec<Node<'n>>,
}

impl<'n> Writer<'_, 'n> {
    fn open(&mut self, node: Node<'n>) -> Result<Opened, TooComplex> {
        if let Some(text) = node.own_text() {
            self.lines.text(text);
            return Ok(Opened::Done);
        }
        self.part_from_neighbours(node);
        match node.name() {
            "svg" | "select" | "textarea" => return Ok(Opened::Done),
            "br" => return Ok(Opened::Done),
            "hr" => self.lines.rule(),
            "img" => self.image(node),
            "pre" => {
                self.lines.code_block(&preformatted(node), language(node));
                return Ok(Opened::Done);
            }
            "code" | "kbd" | "samp"
                if !node
                    .elements()
                    .any(|inner| matches!(inner.name(), "pre" | "a")) =>
            {
                self.lines.code(&shown_text(node));
                return Ok(Opened::Done);
            }
            "table" if !self.lines.is_one_line() && table::holds_data(node) => {
                let room = self.most - self.lines.size();
                self.lines.block(&table::write(node, self.converter, room)?);
                return Ok(Opened::Done);
            }
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => self
                .lines
                .begin_heading(usize::from(node.name().as_bytes()[1] - b'0')),
            "blockquote" => self.lines.indent("> ", "> "),
            "ul" | "menu" => self.lists.push(None),
            "ol" => self.lists.push(Some(
                node.attribute("start")
                    .and_then(|start| start.parse().ok())
                    .unwrap_or(1),
            )),
            "li" => self.item(),
            "b" | "strong" => self.span(node, "**", "**"),
            "i" | "em" => self.span(node, "*", "*"),
            "del" | "s" | "strike" => self.span(node, "~~", "~~"),
            "a" => {
                if let Some(address) = self.address(node.attribute("href")) {
                    self.span(node, "[", &format!("]({address})"));
                }
            }
            _ => {}
        }
        Ok(Opened::ContentFollows)
    }

    fn close(&mut self, node: Node<'n>) {
        if self.spans.pop_if(|open| *open == node).is_some() {
            self.lines.end_span();
        }
        match node.name() {
            "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => self.lines.end_heading(),
            "blockquote" | "li" => self.lines.outdent(),
            "ul" | "ol" | "menu" => drop(self.lists.pop()),
            _ => {}
        }
        self.part_from_neighbours(node);
    }

    fn part_from_neighbours(&mut self, node: Node<'_>) {
        let is_in_list = !self.lists.is_empty();
        match (layout(node), node.name()) {
            (_, "br") => self.lines.add_break(Break::InParagraph),
            (_, "li") => self.lines.add_break(Break::Line),
            (_, "ul" | "ol" | "div") if is_in_list => self.lines.add_break(Break::Line),
            (Layout::Block, _) => self.lines.add_break(Break::Paragraph),
            (inline, _) => self.lines.widen_gap(Gap::around(inline)),
        }
    }

    fn item(&mut self) {
        let mut marker = "- ".to_owned();
        if let Some(Some(number)) = self.lists.last_mut() {
            marker = format!("{number}. ");
            *number = number.saturating_add(1);
        }
        self.lines.indent(&marker, &" ".repeat(marker.len()));
    }

    fn span(&mut self, node: Node<'n>, opening: &'static str, closing: &str) {
        if self.lines.begin_span(opening, closing) {
            self.spans.push(node);
        }
    }

    fn image(&mut self, image: Node<'_>) {
        let alt = image.attribute("alt").unwrap_or_default();
        // An image that loads late has a placeholder as its `src`.
        let address = ["src", "data-src"]
            .into_iter()
            .find_map(|name| self.address(image.attribute(name)));
        match address {
            Some(address) => self.lines.image(alt, &address),
            None if self.converter.markup == Markup::Markdown => self.lines.text(alt),
            None => {}
        }
    }

    /// An absolute address that can be followed, written so that it cannot end its link early.
    fn address(&self, written: Option<&str>) -> Option<String> {
        let written = written?.trim();
        if self.converter.markup == Markup::Text
            || written.is_empty()
            || written.starts_with("data:")
        {
            return None;
        }
        let url = self.converter.base.resolve(written)?;
        if !matches!(url.scheme(), "http" | "https" | "mailto" | "tel" | "ftp") {
            return None;
        }
        let mut address = String::new();
        for c in url.as_str().chars() {
            match c {
                '(' | ')' | ' ' | '|' | '\\' | '<' | '>' => address += &format!("%{:02X}", c as u8),
                _ => address.push(c),
            }
        }
        Some(address)
    }
}

fn preformatted(pre: Node<'_>) -> String {
    let mut text = String::new();
    for node in pre.subtree() {
        match node.name() {
            "br" => text.push('\n'),
            "div" if !text.ends_with('\n') => text.push('\n'),
            _ => text.push_str(node.own_text().unwrap_or_default()),
        }
    }
    text
}

fn language<'a>(pre: Node<'a>) -> &'a str {
    let mut classes = pre
        .elements()
        .take(2)
        .filter_map(|element| element.attribute("class"))
        .flat_map(str::split_ascii_whitespace);
    let named = classes.find_map(|class| class.strip_prefix("language-"));
    named.filter(|name| !name.contains('`')).unwrap_or_default()
}
