//! Shops that give their pages only to some tiers. A host says which it is by a word in its name, as
//! `render.example` or `acme-premium.example` do.

use url::Url;

/// A shop named `changing` needs no browser for this many of its requests, and one named `easing` needs one.
const REQUESTS_BEFORE_THE_CHANGE: u64 = 50;

/// How a request asks to be served.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Setup {
    pub render: bool,
    pub premium: bool,
    /// The provider takes the cheapest setup that gets past the walls which it notices, and bills that.
    pub auto: bool,
    /// For plain, rendered, premium and both.
    pub prices: [u64; 4],
}

impl Setup {
    pub const FLAT: Setup = Setup {
        render: false,
        premium: false,
        auto: false,
        prices: [1; 4],
    };

    pub fn price(self) -> u64 {
        self.prices[usize::from(self.render) + 2 * usize::from(self.premium)]
    }

    pub fn name(self) -> &'static str {
        match (self.render, self.premium) {
            _ if self.auto => "auto",
            (false, false) => "plain",
            (true, false) => "render",
            (false, true) => "premium",
            (true, true) => "render+premium",
        }
    }
}

/// What a shop gives in place of its page.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Decoy {
    Shell,
    /// The whole page but for its price, which a script would fill in.
    Priceless,
    /// It has status 200, and is charged.
    Challenge,
    /// The provider notices it, and fails for free.
    Refusal,
}

impl Decoy {
    pub fn html(self) -> &'static str {
        match self {
            Decoy::Shell => {
                "<!doctype html><title>Sandbox Shop</title><div id=root></div><script src=/app.js></script>"
            }
            Decoy::Priceless => {
                "<!doctype html><title>Sandbox Shop</title><h1 class=title>A made-up product</h1><p>Its price is on its way to this page. <span class=price></span>"
            }
            Decoy::Challenge | Decoy::Refusal => {
                "<!doctype html><title>Just a moment...</title><p>This challenge is made up by the Surefetch sandbox.<script>window._cf_chl_opt = {}</script>"
            }
        }
    }
}

/// The setup that is billed, and what it meets. `earlier` counts the host's requests so far.
pub(crate) fn meet(target: &Url, asked: Setup, earlier: u64) -> (Setup, Option<Decoy>) {
    let is = |word: &str| {
        target
            .host_str()
            .unwrap_or_default()
            .split(['.', '-'])
            .any(|part| part.trim_end_matches(char::is_numeric) == word)
    };
    let has_changed = earlier >= REQUESTS_BEFORE_THE_CHANGE;
    let is_shell = is("render")
        || is("both")
        || (is("bypath") && target.path().starts_with("/p/"))
        || (is("changing") && has_changed)
        || (is("easing") && !has_changed);
    let wall = |setup: Setup| {
        if is("hopeless")
            || (!setup.premium && (is("premium") || is("both") || is("stealthy")))
            || (is("puzzle") && !setup.render)
        {
            Some(Decoy::Challenge)
        } else {
            (is("guarded") && !setup.premium).then_some(Decoy::Refusal)
        }
    };
    let mut billed = asked;
    if asked.auto && !is("stealthy") {
        let mut setups = [(false, false), (true, false), (false, true), (true, true)]
            .map(|(render, premium)| Setup {
                render,
                premium,
                ..asked
            })
            .into_iter();
        billed = setups
            .clone()
            .find(|setup| wall(*setup).is_none())
            .or(setups.next_back())
            .unwrap_or(asked);
    }
    let decoy = match wall(billed) {
        None if is_shell && !billed.render => Some(Decoy::Shell),
        None if is("lazy") && !billed.render => Some(Decoy::Priceless),
        wall => wall,
    };
    (billed, decoy)
}
