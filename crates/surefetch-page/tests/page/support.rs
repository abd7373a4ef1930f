//! Short ways to read a page.

pub use serde_json::{Value, json};
pub use surefetch_page::{Body, Conversion, Markup, Reading, Selectors};

pub const URL: &str = "https://shop.example/kitchen/kettle";

pub fn labelled(content_type: &str, bytes: impl AsRef<[u8]>) -> Body {
    Body {
        bytes: bytes.as_ref().to_vec().into(),
        content_type: Some(content_type.into()),
    }
}

pub fn html(bytes: impl AsRef<[u8]>) -> Body {
    labelled("text/html", bytes)
}

pub fn parse(written: &[&str]) -> Selectors {
    Selectors::parse(&Vec::from_iter(written.iter().map(|&text| text.into()))).unwrap()
}

pub fn fields_at(url: &str, body: &Body, written: &[&str]) -> Value {
    let selection = parse(written)
        .apply(&Reading::new(url, body))
        .unwrap()
        .remove(0);
    Value::from_iter(selection.fields)
}

/// What a selector that is written without a name finds first.
pub fn first(body: &Body, selector: &str) -> Value {
    fields_at(URL, body, &[&format!("x={selector}")])["x"].take()
}

pub fn all(body: &Body, selector: &str) -> Value {
    fields_at(URL, body, &[&format!("x[]={selector}")])["x"].take()
}

pub fn converted(body: &Body, markup: Markup, main_content: bool) -> String {
    let conversion = Conversion {
        markup,
        main_content,
    };
    Reading::new(URL, body)
        .convert(conversion)
        .unwrap()
        .text()
        .trim_end()
        .into()
}
