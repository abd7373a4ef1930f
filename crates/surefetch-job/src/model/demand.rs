//! What the list asks of one page, where that differs from page to page.

use surefetch::Tier;

/// Why a page is in the list.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Role {
    /// Its rows get its fields.
    #[default]
    Record,
    /// The same, but its request makes the site act, as a POST does. It is sent at most once.
    Action,
    /// Only its links are wanted.
    Listing,
    /// It says which links may be followed.
    Robots,
}

impl Role {
    pub fn has_rows(self) -> bool {
        matches!(self, Role::Record | Role::Action)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Demand {
    pub role: Role,
    /// Where it is not the list's.
    pub own_tier: Option<Tier>,
    /// A crawl found it, it is gone, and no page has linked to it since.
    pub is_dormant: bool,
}

impl Demand {
    pub fn is_ever_due(self) -> bool {
        self.role != Role::Action && !self.is_dormant
    }
}
