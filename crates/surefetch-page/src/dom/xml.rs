//! XML, such as a feed or a sitemap, in the same tree. Names keep their case and their prefixes.

use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};

use super::tree::{Attribute, Content, NodeId, Span, Tree};
use crate::limits::{self, TooComplex};

/// What follows a mistake in the XML is left out.
pub(super) fn parse(xml: &str) -> Result<Tree, TooComplex> {
    let mut tree = Tree::for_page(xml.len());
    let mut reader = Reader::from_str(xml);
    let config = reader.config_mut();
    config.expand_empty_elements = true;
    config.check_end_names = false;
    config.allow_dangling_amp = true;
    let mut parent = NodeId::ROOT;
    while tree.excess.is_none() {
        let text = match reader.read_event() {
            Ok(Event::Start(tag)) => {
                let element = element(&mut tree, &tag)?;
                tree.attach(parent, None, element);
                parent = element;
                continue;
            }
            Ok(Event::End(_)) => {
                parent = tree[parent].parent.unwrap_or(parent);
                continue;
            }
            Ok(Event::Text(text)) => tree.store(text.xml10_content().as_bytes()),
            Ok(Event::CData(text)) => tree.store(text.xml10_content().as_bytes()),
            Ok(Event::GeneralRef(name)) => {
                tree.store(super::unescape(&format!("&{};", &*name)).as_bytes())
            }
            Ok(Event::Eof) | Err(_) => break,
            Ok(_) => continue,
        };
        tree.attach_text(parent, None, text);
    }
    match tree.excess {
        Some(excess) => Err(excess),
        None => Ok(tree),
    }
}

fn element(tree: &mut Tree, tag: &BytesStart<'_>) -> Result<NodeId, TooComplex> {
    let first = tree.attributes.len();
    for (count, attribute) in tag.attributes().with_checks(false).flatten().enumerate() {
        if count >= limits::MOST_ATTRIBUTES {
            return Err(TooComplex::Attributes);
        }
        let name = tree.store(attribute.key.as_ref().as_bytes());
        let value = attribute
            .normalized_value(XmlVersion::Implicit1_0)
            .unwrap_or(attribute.value.clone());
        let value = tree.store(value.as_bytes());
        tree.attributes.push(Attribute { name, value });
    }
    let attributes = Span::new(first, tree.attributes.len());
    Ok(tree.add(Content::Element {
        name: tag.name().as_ref().into(),
        attributes,
        is_html: false,
    }))
}
