//! Reads a label selector from the text that kubectl takes.

use std::collections::BTreeSet;

use kube_client::core::{Expression, Selector};

use crate::names::{is_label_value, is_qualified_name};

const FORMS: &str =
    "write each term as key, !key, key=value, key!=value, key in (a,b) or key notin (a,b)";

pub(super) fn parse(text: &str) -> Result<Selector, String> {
    if text.trim().is_empty() {
        return Ok(Selector::default());
    }
    let mut in_set = false;
    let terms = text.split(|c| {
        in_set = (in_set || c == '(') && c != ')';
        c == ',' && !in_set
    });
    let expression = |term: &str| {
        let term = term.trim();
        parse_term(term).ok_or_else(|| format!("{term:?} is not a term; {FORMS}"))
    };
    terms.map(expression).collect()
}

fn parse_term(term: &str) -> Option<Expression> {
    if let Some((left, set)) = term.split_once('(') {
        let values = set.strip_suffix(')')?.split(',').map(value);
        let values = values.collect::<Option<BTreeSet<_>>>()?;
        return match left.trim_end().rsplit_once(char::is_whitespace)? {
            (name, "in") => Some(Expression::In(key(name)?, values)),
            (name, "notin") => Some(Expression::NotIn(key(name)?, values)),
            _ => None,
        };
    }
    if let Some((name, text)) = term.split_once("!=") {
        return Some(Expression::NotEqual(key(name)?, value(text)?));
    }
    if let Some((name, text)) = term.split_once("==").or_else(|| term.split_once('=')) {
        return Some(Expression::Equal(key(name)?, value(text)?));
    }
    Some(match term.strip_prefix('!') {
        Some(name) => Expression::DoesNotExist(key(name)?),
        None => Expression::Exists(key(term)?),
    })
}

fn key(text: &str) -> Option<String> {
    let text = text.trim();
    is_qualified_name(text).then(|| text.to_owned())
}

fn value(text: &str) -> Option<String> {
    let text = text.trim();
    (text.is_empty() || is_label_value(text)).then(|| text.to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_form_of_term_is_read_and_anything_else_refused() {
        for (text, expected) in [
            (" ", Some("")),
            ("a, !b , x.io/c == d,e!=", Some("a,!b,x.io/c=d,e!=")),
            (
                "a in (y, x),b notin(z),in",
                Some("a in (x,y),b notin (z),in"),
            ),
            ("a=b,", None),
            ("a=b c", None),
            ("a in (x", None),
            ("a of (x)", None),
            ("a>1", None),
            ("=b", None),
            ("a=b=c", None),
        ] {
            let read = parse(text).ok().map(|it| it.to_string());
            assert_eq!(read.as_deref(), expected, "{text}");
        }
    }
}
