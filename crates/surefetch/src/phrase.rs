//! Messages that name settings, so that each interface can spell those in its own way.

use std::fmt;
use std::ops::{Deref, Range};

/// An option that a message names, as a program writes it: `Setting("max_spend")`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Setting(pub &'static str);

/// Words with settings among them. As a string it shows a setting as `` `max_spend` ``.
///
/// ```
/// use surefetch::{Setting, phrase};
///
/// let hint = phrase!["raise ", Setting("max_spend")];
/// assert_eq!(&*hint, "raise `max_spend`");
/// assert_eq!(hint.spelled(|name| format!("--{}", name.replace('_', "-"))), "raise --max-spend");
/// ```
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Phrase {
    text: String,
    /// Where each setting stands in the text, with its backticks.
    settings: Vec<Range<usize>>,
}

/// Joins words, [`Setting`]s and other phrases into a [`Phrase`].
#[macro_export]
macro_rules! phrase {
    ($($part:expr),* $(,)?) => { $crate::Phrase::default()$(.then($part))* };
}

impl Phrase {
    /// A setting whose name is known only as the program runs.
    pub fn of_setting(name: &str) -> Phrase {
        let mut phrase = Phrase::from(format!("`{name}`"));
        phrase.settings.push(0..phrase.text.len());
        phrase
    }

    /// This phrase with more after it.
    #[must_use]
    pub fn then(mut self, more: impl Into<Phrase>) -> Phrase {
        let more = more.into();
        let offset = self.text.len();
        for setting in more.settings {
            self.settings
                .push(offset + setting.start..offset + setting.end);
        }
        self.text.push_str(&more.text);
        self
    }

    /// This cause with its hint after it, if there is one.
    #[must_use]
    pub fn with_hint(mut self, hint: Option<Phrase>) -> Phrase {
        let Some(hint) = hint else { return self };
        self.text.truncate(self.text.trim_end_matches('.').len());
        self.then("; ").then(hint)
    }

    /// The text, with each setting as `spell` writes its name.
    pub fn spelled(&self, spell: impl Fn(&str) -> String) -> String {
        let mut spelled = String::new();
        let mut copied = 0;
        for setting in &self.settings {
            spelled.push_str(&self.text[copied..setting.start]);
            spelled.push_str(&spell(self.text[setting.clone()].trim_matches('`')));
            copied = setting.end;
        }
        spelled + &self.text[copied..]
    }
}

impl From<Setting> for Phrase {
    fn from(setting: Setting) -> Phrase {
        Phrase::of_setting(setting.0)
    }
}

impl From<String> for Phrase {
    fn from(text: String) -> Phrase {
        Phrase {
            text,
            settings: Vec::new(),
        }
    }
}

impl From<&str> for Phrase {
    fn from(text: &str) -> Phrase {
        text.to_owned().into()
    }
}

impl Deref for Phrase {
    type Target = str;

    fn deref(&self) -> &str {
        &self.text
    }
}

impl fmt::Display for Phrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl fmt::Debug for Phrase {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Debug::fmt(&self.text, f)
    }
}
