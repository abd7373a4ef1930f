//! Splits what the user wrote at marks that stand outside quotes and brackets.

/// A part of a selector, with where it begins in the whole.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part<'a> {
    pub text: &'a str,
    pub at: usize,
}

impl<'a> Part<'a> {
    pub fn trimmed(self) -> Part<'a> {
        let rest = self.from(self.text.len() - self.text.trim_start().len());
        rest.until(rest.text.trim_end().len())
    }

    pub fn from(self, start: usize) -> Part<'a> {
        Part {
            text: &self.text[start..],
            at: self.at + start,
        }
    }

    pub fn until(self, end: usize) -> Part<'a> {
        Part {
            text: &self.text[..end],
            at: self.at,
        }
    }

    pub fn split(self, mark: &str) -> Vec<Part<'a>> {
        let mut parts = Vec::new();
        let mut rest = self;
        while let Some(end) = rest.find(mark) {
            parts.push(rest.until(end));
            rest = rest.from(end + mark.len());
        }
        parts.push(rest);
        parts
    }

    /// The first place where `mark` stands outside quotes and brackets.
    pub fn find(self, mark: &str) -> Option<usize> {
        // In a pattern, quotes are ordinary, and within `[...]` so are parentheses.
        let is_pattern = self.text.trim_start().starts_with("re(");
        let mut depth = 0usize;
        let mut closer = None;
        let mut chars = self.text.char_indices();
        while let Some((at, c)) = chars.next() {
            match (closer, c) {
                (None, _) if depth == 0 && self.text[at..].starts_with(mark) => return Some(at),
                (_, '\\') => drop(chars.next()),
                (Some(expected), _) if c == expected => closer = None,
                (Some(_), _) => {}
                (None, '[') if is_pattern => closer = Some(']'),
                (None, '"' | '\'') if !is_pattern => closer = Some(c),
                (None, '(' | '[') => depth += 1,
                (None, ')') => depth = depth.saturating_sub(1),
                (None, ']') if !is_pattern => depth = depth.saturating_sub(1),
                _ => {}
            }
        }
        None
    }

    /// The name and the argument of `name(argument)`. The argument is `None` if its parenthesis is not closed.
    pub fn as_call(self) -> Option<(&'a str, Option<Part<'a>>)> {
        let (name, rest) = self.text.split_once('(')?;
        let is_name = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphabetic());
        let argument = rest
            .strip_suffix(')')
            .map(|argument| self.from(name.len() + 1).until(argument.len()));
        is_name.then_some((name, argument))
    }
}
