//! The kind of a URL's path. A shop may serve its articles plainly, and guard its products.

use url::Url;

const FOLDERS_THAT_COUNT: usize = 2;
const LONGEST_FOLDER: usize = 20;

/// The first folders, as `/shop/p/`. One that names a single item, by its number or title, becomes `*`.
pub(super) fn kind_of_path(url: &Url) -> String {
    let mut segments: Vec<_> = url
        .path()
        .split('/')
        .filter(|segment| !segment.is_empty())
        .collect();
    let last = segments.pop();
    // In `/item.php?id=7` it is the query that names the item.
    if url.query().is_some() && segments.is_empty() {
        segments.extend(last.filter(|last| !names_an_item(last) && !last.contains('-')));
    }
    let mut kind = "/".to_owned();
    for folder in segments.into_iter().take(FOLDERS_THAT_COUNT) {
        kind.extend([if names_an_item(folder) { "*" } else { folder }, "/"]);
    }
    kind
}

fn names_an_item(segment: &str) -> bool {
    segment.len() > LONGEST_FOLDER
        || segment.contains(|c: char| c.is_ascii_digit())
        || segment.matches('-').count() > 1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pages_of_one_template_share_a_kind() {
        for (path, kind) in [
            ("/p/7", "/p/"),
            ("/p/blue-kettle/", "/p/"),
            ("/de/blog/2027/tea", "/de/blog/"),
            ("/big-blue-kettle/dp/B07", "/*/dp/"),
            ("/item.php?id=7", "/item.php/"),
            ("/blue-kettle.html?size=2", "/"),
        ] {
            assert_eq!(
                kind_of_path(&format!("https://shop.example{path}").parse().unwrap()),
                kind
            );
        }
    }
}
