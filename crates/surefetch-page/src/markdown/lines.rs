//! Writes Markdown's lines. Breaks and marks wait for the text that follows them, so that nothing empty is written.

use super::Markup;
use crate::text::{Gap, Line, is_invisible};

/// Deeper quotes and lists are indented no further, since each line repeats its indent.
const DEEPEST_INDENT: usize = 12;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Break {
    #[default]
    None,
    InParagraph,
    Line,
    Paragraph,
}

struct Indent {
    /// What its first line begins with, until that is written.
    first: Option<String>,
    later: String,
}

struct Span {
    opening: &'static str,
    closing: String,
    /// Its opening is on the current line.
    is_open: bool,
}

pub(super) struct Lines {
    is_markdown: bool,
    is_cell: bool,
    text: String,
    next_break: Break,
    gap: Gap,
    indents: Vec<Indent>,
    spans: Vec<Span>,
    /// The levels of the headings that are open.
    headings: Vec<usize>,
    has_heading_text: bool,
}

impl Lines {
    pub fn new(markup: Markup) -> Lines {
        Lines {
            is_markdown: markup == Markup::Markdown,
            is_cell: false,
            text: String::new(),
            next_break: Break::None,
            gap: Gap::None,
            indents: Vec::new(),
            spans: Vec::new(),
            headings: Vec::new(),
            has_heading_text: false,
        }
    }

    pub fn of_cell(markup: Markup) -> Lines {
        Lines {
            is_cell: true,
            ..Lines::new(markup)
        }
    }

    pub fn is_one_line(&self) -> bool {
        self.is_cell || self.has_heading_text
    }

    pub fn size(&self) -> usize {
        self.text.len()
    }

    pub fn finish(self) -> String {
        self.text
    }

    pub fn add_break(&mut self, added: Break) {
        if self.is_one_line() {
            self.gap = Gap::Space;
        } else if added == Break::InParagraph && self.next_break == Break::InParagraph {
            self.next_break = Break::Paragraph;
        } else {
            self.next_break = self.next_break.max(added);
        }
    }

    pub fn widen_gap(&mut self, gap: Gap) {
        self.gap = self.gap.max(gap);
    }

    pub fn indent(&mut self, first: &str, later: &str) {
        self.indents.push(Indent {
            first: Some(first.into()),
            later: later.into(),
        });
    }

    pub fn outdent(&mut self) {
        self.indents.pop();
    }

    pub fn begin_heading(&mut self, level: usize) {
        self.headings.push(level);
    }

    pub fn end_heading(&mut self) {
        self.headings.pop();
        self.has_heading_text &= !self.headings.is_empty();
    }

    /// Returns `false` where the span would add nothing, as bold within bold does.
    pub fn begin_span(&mut self, opening: &'static str, closing: &str) -> bool {
        if !self.is_markdown || self.spans.iter().any(|span| span.opening == opening) {
            return false;
        }
        self.spans.push(Span {
            opening,
            closing: closing.into(),
            is_open: false,
        });
        true
    }

    pub fn end_span(&mut self) {
        if let Some(span) = self.spans.pop()
            && span.is_open
        {
            self.text.push_str(&span.closing);
        }
    }

    pub fn text(&mut self, text: &str) {
        for (at, word) in text.split(char::is_whitespace).enumerate() {
            if at > 0 {
                self.gap = Gap::Space;
            }
            for part in word.split(is_invisible).filter(|part| !part.is_empty()) {
                let begins_line = self.lead_up_to(part);
                self.push_escaped(part, begins_line);
            }
        }
    }

    pub fn image(&mut self, alt: &str, address: &str) {
        let mut words = Line::default();
        words.push(alt);
        self.lead_up_to("!");
        self.text.push_str("![");
        self.push_escaped(&words.text, false);
        self.text.extend(["](", address, ")"]);
    }

    pub fn code(&mut self, code: &str) {
        if !self.is_markdown || code.is_empty() {
            return self.text(code);
        }
        let fence = fence(code, 1);
        let padding = if code.contains('`') { " " } else { "" };
        let code = if self.is_cell {
            &code.replace('|', "\\|")
        } else {
            code
        };
        self.lead_up_to("`");
        self.text.extend([&fence, padding, code, padding, &fence]);
    }

    pub fn code_block(&mut self, code: &str, language: &str) {
        let code = code.trim_end().trim_start_matches('\n');
        if self.is_one_line() || code.is_empty() {
            let mut line = Line::default();
            line.push(code);
            self.code(&line.text);
        } else if self.is_markdown {
            let fence = fence(code, 3);
            self.block(&format!("{fence}{language}\n{code}\n{fence}"));
        } else {
            self.block(code);
        }
    }

    pub fn rule(&mut self) {
        if self.is_markdown && !self.is_one_line() {
            self.block("---");
        }
    }

    /// Lines that are ready as they are.
    pub fn block(&mut self, block: &str) {
        self.next_break = Break::Paragraph;
        for line in block.lines() {
            self.begin_line();
            self.text.push_str(line);
            self.next_break = Break::Line;
        }
        self.next_break = Break::Paragraph;
    }

    /// Writes what has been waiting for this text. Returns whether the text is the first on its line.
    fn lead_up_to(&mut self, next: &str) -> bool {
        let mut begins_line = self.text.is_empty() || self.next_break != Break::None;
        let gap = std::mem::take(&mut self.gap);
        if begins_line {
            self.begin_line();
        } else if gap.parts(&self.text, next) {
            self.text.push(' ');
        }
        if let Some(&level) = self.headings.first()
            && !self.is_one_line()
        {
            self.has_heading_text = true;
            if self.is_markdown {
                self.text.extend([&"######"[..level], " "]);
                begins_line = false;
            }
        }
        for span in self.spans.iter_mut().filter(|span| !span.is_open) {
            // The two together would begin an image.
            if span.opening == "[" && self.text.ends_with('!') {
                self.text.insert(self.text.len() - 1, '\\');
            }
            self.text.push_str(span.opening);
            span.is_open = true;
            begins_line = false;
        }
        begins_line && !self.is_cell
    }

    fn begin_line(&mut self) {
        // A span cannot cross from one block to the next, so it is closed here and opened again.
        for span in self.spans.iter_mut().rev().filter(|span| span.is_open) {
            self.text.push_str(&span.closing);
            span.is_open = false;
        }
        let next_break = std::mem::take(&mut self.next_break);
        let depth = if self.is_markdown && !self.is_cell {
            self.indents.len().min(DEEPEST_INDENT)
        } else {
            0
        };
        let indents = &mut self.indents[..depth];
        if !self.text.is_empty() {
            if next_break == Break::InParagraph && self.is_markdown {
                self.text.push_str("  ");
            }
            if next_break == Break::Paragraph {
                let begun = indents.iter().take_while(|indent| indent.first.is_none());
                let empty_line: String = begun.map(|indent| indent.later.as_str()).collect();
                self.text.extend(["\n", empty_line.trim_end()]);
            }
            self.text.push('\n');
        }
        for indent in indents {
            self.text
                .push_str(indent.first.take().as_ref().unwrap_or(&indent.later));
        }
    }

    /// A page's text must stay text, and never become a link, a tag or a heading.
    fn push_escaped(&mut self, word: &str, begins_line: bool) {
        if !self.is_markdown {
            return self.text.push_str(word);
        }
        let block_mark = if begins_line { block_mark(word) } else { None };
        let mut previous = ' ';
        for (at, c) in word.char_indices() {
            let rest = &word[at + c.len_utf8()..];
            let is_special = match c {
                '\\' | '*' | '`' | '[' | ']' | '<' | '|' => true,
                '_' => !previous.is_alphanumeric() || !rest.starts_with(char::is_alphanumeric),
                '~' => previous == '~' || rest.starts_with('~'),
                '&' => rest.bytes().take(32).any(|byte| byte == b';'),
                _ => block_mark == Some(at),
            };
            if is_special {
                self.text.push('\\');
            }
            self.text.push(c);
            previous = c;
        }
    }
}

/// Where a line's first word has the character that would make it a heading, a quote, an item or a rule.
fn block_mark(word: &str) -> Option<usize> {
    let is_run_of = |mark| word.chars().all(|c| c == mark);
    if word.starts_with('>') || ['#', '-', '+', '='].into_iter().any(is_run_of) {
        return Some(0);
    }
    let number = word.strip_suffix(['.', ')'])?;
    (!number.is_empty() && number.bytes().all(|byte| byte.is_ascii_digit())).then_some(number.len())
}

/// More backticks than the code has in a row.
fn fence(code: &str, fewest: usize) -> String {
    let longest = code.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    "`".repeat(fewest.max(longest + 1))
}
