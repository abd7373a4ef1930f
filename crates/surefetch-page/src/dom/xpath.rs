//! XPath 1.0 on the tree, evaluated by `xpath-eval`.

use std::cmp::Ordering;

use xpath_eval::{EvaluationContext, ExpandedName, Expr, NodeKind, PathExpr, PrimaryExpr, Value};

use super::node::{Document, Node};

#[derive(Clone, Debug)]
pub(crate) struct XPath(Expr);

/// A node, or one of its attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Spot<'a> {
    pub node: Node<'a>,
    attribute: Option<usize>,
}

impl XPath {
    /// The error has the place, in bytes, and the cause.
    pub fn parse(text: &str) -> Result<XPath, (usize, String)> {
        let path = XPath(xpath_eval::parse(text).map_err(|error| (error.position, error.message))?);
        // An unknown function shows only once it is called, so each is called on a page that has nothing in it.
        let empty = Document::of_html("").map_err(|excess| (0, excess.to_string()))?;
        let mut parts = vec![&path.0];
        while let Some(part) = parts.pop() {
            evaluate(part, empty.root()).map_err(|error| (0, error.to_string()))?;
            parts.extend(inner_expressions(part));
        }
        Ok(path)
    }

    pub fn evaluate<'a>(&self, scope: Node<'a>) -> Option<Value<Spot<'a>>> {
        evaluate(&self.0, scope).ok()
    }
}

fn evaluate<'a>(
    expression: &Expr,
    scope: Node<'a>,
) -> Result<Value<Spot<'a>>, xpath_eval::EvalError> {
    let mut context = EvaluationContext::new(Spot::of(scope));
    // A prefix stands for itself, so that `dc:creator` needs no declaration.
    context.namespaces = Some(&|prefix| Some(prefix.to_owned()));
    xpath_eval::evaluate(expression, &context)
}

fn inner_expressions(expression: &Expr) -> Vec<&Expr> {
    let (filter, path) = match expression {
        Expr::Or(left, right)
        | Expr::And(left, right)
        | Expr::Union(left, right)
        | Expr::Equality(left, _, right)
        | Expr::Relational(left, _, right)
        | Expr::Additive(left, _, right)
        | Expr::Multiplicative(left, _, right) => return vec![left, right],
        Expr::Negate(inner) => return vec![inner],
        Expr::Path(PathExpr::Location(path)) => (None, Some(path)),
        Expr::Path(PathExpr::Filter(filter)) => (Some(filter), None),
        Expr::Path(PathExpr::FilterLocation(filter, path)) => (Some(filter), Some(path)),
    };
    let mut inner: Vec<_> = path
        .iter()
        .flat_map(|path| &path.steps)
        .flat_map(|step| &step.predicates)
        .collect();
    inner.extend(filter.iter().flat_map(|filter| &filter.predicates));
    match filter.map(|filter| &filter.primary) {
        Some(PrimaryExpr::Parenthesized(enclosed)) => inner.push(enclosed),
        Some(PrimaryExpr::Function(call)) => inner.extend(&call.args),
        _ => {}
    }
    inner
}

impl<'a> Spot<'a> {
    fn of(node: Node<'a>) -> Spot<'a> {
        Spot {
            node,
            attribute: None,
        }
    }

    /// Its name and value, if it is an attribute.
    pub fn as_attribute(self) -> Option<(&'a str, &'a str)> {
        self.node.attribute_at(self.attribute?)
    }

    fn name(self) -> &'a str {
        self.as_attribute()
            .map_or(self.node.name(), |(name, _)| name)
    }
}

impl<'a> xpath_eval::Node<'a> for Spot<'a> {
    fn kind(self) -> NodeKind {
        match self.attribute {
            Some(_) => NodeKind::Attribute,
            None if self.node.is_element() => NodeKind::Element,
            None if self.node.own_text().is_some() => NodeKind::Text,
            None => NodeKind::Root,
        }
    }

    fn parent(self) -> Option<Self> {
        if self.attribute.is_some() {
            Some(Spot::of(self.node))
        } else {
            self.node.parent().map(Spot::of)
        }
    }

    fn children(self) -> impl Iterator<Item = Self> + 'a {
        self.node
            .children()
            .take_while(move |_| self.attribute.is_none())
            .map(Spot::of)
    }

    fn attributes(self) -> impl Iterator<Item = Self> + 'a {
        let count = if self.attribute.is_some() {
            0
        } else {
            self.node.attributes().count()
        };
        self.node.document.take_steps(count);
        (0..count).map(move |at| Spot {
            attribute: Some(at),
            ..self
        })
    }

    fn namespaces(self) -> impl Iterator<Item = Self> + 'a {
        std::iter::empty()
    }

    fn expanded_name(self) -> Option<ExpandedName> {
        let (prefix, local) = match self.name().split_once(':') {
            Some((prefix, local)) => (Some(prefix), local),
            None => (None, self.name()),
        };
        (!local.is_empty()).then(|| ExpandedName {
            namespace_uri: prefix.map(Into::into),
            local_name: local.into(),
        })
    }

    fn has_expanded_name(self, prefix: Option<&str>, local: &str) -> bool {
        let own = match prefix {
            Some(prefix) => self
                .name()
                .strip_prefix(prefix)
                .and_then(|rest| rest.strip_prefix(':')),
            None => Some(self.name()),
        };
        own.is_some_and(|own| {
            if self.node.document.is_xml {
                own == local
            } else {
                own.eq_ignore_ascii_case(local)
            }
        })
    }

    fn string_value(self) -> String {
        match self.as_attribute() {
            Some((_, value)) => value.into(),
            None => self.node.raw_text(),
        }
    }

    fn document_order(self, other: Self) -> Ordering {
        (self.node.position(), self.attribute).cmp(&(other.node.position(), other.attribute))
    }

    fn is_id_attribute(self) -> bool {
        self.name() == "id"
    }
}
