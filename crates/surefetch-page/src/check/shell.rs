//! Finds pages that only their scripts would fill.

use std::sync::LazyLock;

use super::walls::{Suspect, css};
use crate::dom::{Css, Edge, Node};
use crate::reading::Reading;
use crate::text::{Layout, layout, shown_text};

// Lengths of text, in characters.
/// A `<noscript>` this long holds the content, and not a plea for JavaScript.
const NOSCRIPT_CONTENT: usize = 500;
/// What a page may say, outside its header, footer and links, and still be a shell.
const A_NOTICE: usize = 150;
const A_WORD_OR_TWO: usize = 25;
/// Configuration seldom has this many keys.
const KEYS_OF_DATA: usize = 400;

/// Where frameworks put the page.
static MOUNT: LazyLock<Css> = LazyLock::new(|| {
    css(
        "#root, #app, #__next, #__nuxt, #___gatsby, #react-root, #app-root, #react-app, #svelte, #q-app, #application, app-root, router-view, ytd-app, [ng-view], [ui-view], [data-reactroot], #d-splash, main",
    )
});
static MEDIA: LazyLock<Css> = LazyLock::new(|| {
    css(
        ":is(img, video, audio, embed, object, canvas, frame, iframe, input:not([type=hidden])):not(noscript *, [hidden] *, form[style*=none] *)",
    )
});

const LOADING: [&str; 9] = [
    "loading",
    "please wait",
    "chargement",
    "cargando",
    "carregando",
    "wird geladen",
    "загрузка",
    "加载中",
    "読み込み中",
];
const NEEDS_A_BROWSER: [&str; 8] = [
    "enable javascript",
    "javascript enabled",
    "requires javascript",
    "javascript is required",
    "javascript is disabled",
    "javascript is not available",
    "turn on javascript",
    "modern browser",
];

pub(super) struct Shell {
    pub evidence: &'static str,
    /// A script holds what the page is about, so it may be all that its reader wants.
    pub carries_data: bool,
}

pub(super) fn find(page: &Reading<'_>, suspect: &Suspect<'_>) -> Option<Shell> {
    if matches!(page.status, Some(204 | 205 | 304)) {
        return None;
    }
    if page.body.bytes.trim_ascii().is_empty() {
        return Some(Shell {
            evidence: "the answer is empty",
            carries_data: false,
        });
    }
    let root = suspect.root?;
    let evidence = sign(root, suspect)?;
    Some(Shell {
        evidence,
        carries_data: suspect.named("script").any(holds_data),
    })
}

fn sign(root: Node<'_>, suspect: &Suspect<'_>) -> Option<&'static str> {
    let noscript: String = suspect.named("noscript").map(shown_text).collect();
    if noscript.chars().count() >= NOSCRIPT_CONTENT {
        return None;
    }
    if suspect.text.matches("{{").count() >= 2 && is_mostly_placeholders(&suspect.text) {
        return Some("the page is a template that its scripts have not filled in");
    }
    let own_text = own_text(root).to_lowercase();
    let own_length = own_text.chars().count();
    let says = |text: &str, phrases: &[&str]| phrases.iter().any(|phrase| text.contains(phrase));
    let is_bare =
        |mount: Node<'_>| shown_text(mount).is_empty() && MEDIA.select(mount).next().is_none();
    // An empty `main` is common on plain pages too.
    let may_fill_main = suspect.length < A_NOTICE && suspect.named("script").next().is_some();
    let is_mount = |element: &Node<'_>| element.name() != "main" || may_fill_main;
    let has_bare_mount = || MOUNT.select(root).filter(is_mount).any(is_bare);

    if suspect.length == 0 && (MEDIA.select(root).next().is_none() || has_bare_mount()) {
        Some("the page shows no text")
    } else if own_length < A_WORD_OR_TWO && LOADING.iter().any(|word| own_text.starts_with(word)) {
        Some("the page says only that it is loading")
    } else if own_length < A_NOTICE && says(&own_text, &NEEDS_A_BROWSER) {
        Some("the page says only that it needs JavaScript")
    } else if own_length < A_NOTICE
        && says(&noscript.to_lowercase(), &NEEDS_A_BROWSER)
        && has_bare_mount()
    {
        Some("the page asks for JavaScript, and the place for its content is empty")
    } else if own_length < A_WORD_OR_TWO && has_bare_mount() {
        Some("the place for the page's content is empty")
    } else {
        None
    }
}

/// The text that is not the site's frame. A few links are part of that frame, and many are a list.
fn own_text(root: Node<'_>) -> String {
    const LINKS_OF_A_LIST: usize = 10;
    let is_frame = |node: Node<'_>| match node.name() {
        "header" | "footer" => !node
            .parent()
            .is_some_and(|parent| matches!(parent.name(), "article" | "main")),
        name => name == "nav" || layout(node) == Layout::Hidden,
    };
    let mut words = Vec::new();
    let mut links = 0;
    let mut walk = root.walk();
    while let Some(edge) = walk.next() {
        let Edge::Open(node) = edge else { continue };
        links += usize::from(node.name() == "a");
        if is_frame(node) || (node.name() == "a" && links < LINKS_OF_A_LIST) {
            walk.skip_over(node);
        }
        words.extend(node.own_text().unwrap_or_default().split_whitespace());
    }
    words.join(" ")
}

fn is_mostly_placeholders(text: &str) -> bool {
    let in_braces: usize = text
        .split("{{")
        .skip(1)
        .filter_map(|rest| rest.find("}}"))
        .map(|length| length + 4)
        .sum();
    in_braces * 3 > text.len()
}

fn holds_data(script: Node<'_>) -> bool {
    const WITH_FIGURES: [&str; 5] = ["price", "sku", "offers", "datePublished", "uploadDate"];
    const WITH_WORDS: [&str; 4] = [
        "headline",
        "articleBody",
        "recipeIngredient",
        "videoDetails",
    ];
    let text = script.raw_text().replace("\\\"", "\"");
    let values_of = |key: &str| {
        Vec::from_iter(
            text.split(&format!("\"{key}\""))
                .skip(1)
                .filter_map(|rest| rest.trim_start().strip_prefix(':')),
        )
    };
    // A table of translations has the key `price` too.
    let has_figures = |value: &&str| {
        value
            .chars()
            .take(40)
            .take_while(|c| !",}".contains(*c))
            .any(|c| c.is_ascii_digit() || c == '{')
    };
    if WITH_FIGURES
        .into_iter()
        .any(|key| values_of(key).iter().any(has_figures))
        || WITH_WORDS.into_iter().any(|key| !values_of(key).is_empty())
    {
        return true;
    }
    if script.attribute("id") == Some("__NEXT_DATA__") {
        return !text.contains("\"pageProps\":{}") && text.contains("\"pageProps\"");
    }
    text.matches("\":").count() >= KEYS_OF_DATA
}
