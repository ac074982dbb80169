//! Parses a selector, and rewrites it so that the `cel` crate gives it Kubernetes' meaning and a bounded cost.

use kube_cel::cel::{
    IdedExpr,
    common::ast::{
        CallExpr, ComprehensionExpr, EntryExpr, Expr, LiteralValue, SelectExpr, operators,
    },
    parser::Parser,
};
use regex::RegexBuilder;

/// Returns its first argument, having counted its size and the second towards the steps taken.
pub const SPEND: &str = "@spend";

/// Returns its argument, having counted a part of the square of its size.
pub const SPEND_SQUARE: &str = "@spendSquare";

/// Kubernetes' own limit.
const MAX_LENGTH: usize = 10 << 10;
const MAX_DEPTH: usize = 48;

/// The parser recurses once for each operator in a chain, however long that is.
const PARSER_STACK: usize = 256 << 20;

/// Each call of these compiles a regular expression. One that is larger compiled takes more steps.
const WITH_PATTERN: [&str; 3] = ["matches", "find", "findAll"];
const PATTERN_STEPS: [(usize, i64); 2] = [(16 << 10, 100), (128 << 10, 2000)];

/// What these take or make can be as large as the product of their arguments.
const QUADRATIC: [&str; 3] = ["replace", "join", "distinct"];

/// A small argument makes these return any amount.
const UNBOUNDED: [&str; 3] = ["range", "lists.range", "format"];

pub struct Program {
    pub expression: IdedExpr,
    /// The steps that any run takes.
    pub size: u64,
    /// The names of the attributes and capacities that it reads. `None` if that may be any.
    names: Option<Vec<String>>,
}

impl Program {
    pub fn reads(&self, name: &str) -> bool {
        self.names
            .as_ref()
            .is_none_or(|names| names.iter().any(|it| it == name))
    }
}

pub fn compile(text: &str) -> Result<Program, String> {
    if text.len() > MAX_LENGTH {
        return Err(format!("is longer than {MAX_LENGTH} bytes"));
    }
    let parse = || {
        let parsed = Parser::new().enable_optional_syntax(true).parse(text);
        let mut expression = parsed.map_err(|all| {
            let first = all.errors.first().map_or("", |it| &it.msg);
            format!("is not CEL: {first}")
        })?;
        let mut names = Some(Vec::new());
        find_names(&mut expression, &mut names);
        rewrite(&mut expression, 0)?;
        let size = size(&mut expression).unsigned_abs();
        Ok(Program {
            expression,
            size,
            names,
        })
    };
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(PARSER_STACK);
        let thread = thread
            .spawn_scoped(scope, parse)
            .map_err(|error| error.to_string())?;
        thread.join().unwrap_or_else(|_| Err("is not CEL".into()))
    })
}

pub fn call(name: &str, target: Option<IdedExpr>, args: Vec<Expr>) -> Expr {
    Expr::Call(CallExpr {
        func_name: name.into(),
        target: target.map(Box::new),
        args: args.into_iter().map(node).collect(),
    })
}

pub fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn children(expression: &mut IdedExpr) -> Vec<&mut IdedExpr> {
    match &mut expression.expr {
        Expr::Call(it) => it
            .target
            .as_deref_mut()
            .into_iter()
            .chain(&mut it.args)
            .collect(),
        Expr::Comprehension(it) => {
            let ComprehensionExpr {
                iter_range,
                accu_init,
                loop_cond,
                loop_step,
                result,
                ..
            } = &mut **it;
            vec![iter_range, accu_init, loop_cond, loop_step, result]
        }
        Expr::List(it) => it.elements.iter_mut().collect(),
        Expr::Map(it) => (it.entries.iter_mut())
            .flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(it) => vec![&mut it.key, &mut it.value],
                EntryExpr::StructField(it) => vec![&mut it.value],
            })
            .collect(),
        Expr::Select(it) => vec![&mut it.operand],
        _ => Vec::new(),
    }
}

fn size(expression: &mut IdedExpr) -> i64 {
    1 + children(expression).into_iter().map(size).sum::<i64>()
}

fn text(expression: &IdedExpr) -> Option<&str> {
    match &expression.expr {
        Expr::Literal(LiteralValue::String(text)) => Some(text.inner()),
        _ => None,
    }
}

/// The map and the key of `map.key`, `map.?key`, `map['key']`, `map[?'key']` or `'key' in map`.
fn lookup(expression: &IdedExpr) -> Option<(&IdedExpr, &str)> {
    match &expression.expr {
        Expr::Select(SelectExpr { operand, field, .. }) => Some((operand, field)),
        Expr::Call(it) => match (&*it.func_name, &it.args[..]) {
            (operators::INDEX | operators::OPT_INDEX | operators::OPT_SELECT, [map, key])
            | (operators::IN, [key, map]) => Some((map, text(key)?)),
            _ => None,
        },
        _ => None,
    }
}

fn is_device(expression: &IdedExpr) -> bool {
    matches!(&expression.expr, Expr::Ident(name) if name == "device")
}

/// Whether it is `device.attributes` or `device.capacity`.
fn is_by_domain(expression: &IdedExpr) -> bool {
    lookup(expression)
        .is_some_and(|(map, key)| is_device(map) && ["attributes", "capacity"].contains(&key))
}

fn find_names(expression: &mut IdedExpr, names: &mut Option<Vec<String>>) {
    let is_domain = |it: &IdedExpr| {
        let is_optional = matches!(&it.expr, Expr::Call(it) if it.func_name != operators::INDEX);
        !is_optional && lookup(it).is_some_and(|(map, _)| is_by_domain(map))
    };
    match lookup(expression) {
        Some((map, name)) if is_domain(map) => names.iter_mut().for_each(|it| it.push(name.into())),
        Some((map, _)) if is_device(map) && !is_by_domain(expression) => {}
        _ if is_device(expression) => *names = None,
        _ => children(expression)
            .into_iter()
            .for_each(|it| find_names(it, names)),
    }
}

fn rewrite(expression: &mut IdedExpr, depth: usize) -> Result<(), String> {
    if depth > MAX_DEPTH {
        return Err(format!("is nested more than {MAX_DEPTH} deep"));
    }
    let by_domain = matches!(&expression.expr, Expr::Call(it) if it.func_name == operators::INDEX && is_by_domain(&it.args[0]));
    (children(expression).into_iter()).try_for_each(|it| rewrite(it, depth + 1))?;
    let spend = |value, steps: i64| {
        call(
            SPEND,
            None,
            vec![value, Expr::Literal(LiteralValue::Int(steps.into()))],
        )
    };
    expression.expr = match std::mem::take(&mut expression.expr) {
        Expr::Struct(_) | Expr::Unspecified => return Err("builds an object".into()),
        // A domain that a device lacks is an empty map.
        Expr::Call(mut it) if by_domain => {
            it.func_name = operators::OPT_INDEX.into();
            call(
                "orValue",
                Some(node(Expr::Call(it))),
                vec![Expr::Map(Default::default())],
            )
        }
        // The crate's `map.?key` fails for a key that is absent.
        Expr::Call(mut it) if it.func_name == operators::OPT_SELECT => {
            it.func_name = operators::OPT_INDEX.into();
            Expr::Call(it)
        }
        Expr::Call(it) if it.func_name == "bind" => bind(it).ok_or("misuses cel.bind")?,
        Expr::Call(it) if UNBOUNDED.contains(&&*it.func_name) => {
            return Err(format!("calls {}, whose cost has no bound", it.func_name));
        }
        // The steps are taken before the call, so that it does not run once they are used up.
        Expr::Call(mut it) if WITH_PATTERN.contains(&&*it.func_name) => {
            let pattern = it.args.get_mut(usize::from(it.target.is_none()));
            let pattern = pattern.ok_or("lacks a regular expression")?;
            let literal = text(pattern).ok_or("has a regular expression that is not a literal")?;
            let ascii = with_ascii_classes(literal);
            let steps = pattern_steps(&ascii)?;
            pattern.expr = spend(Expr::Literal(LiteralValue::String(ascii.into())), steps);
            spend(Expr::Call(it), 1)
        }
        Expr::Call(mut it) if is_quadratic(&it) => {
            let target = it.target.as_deref_mut().filter(|it| !is_sets(it));
            for argument in target.into_iter().chain(&mut it.args) {
                argument.expr = call(SPEND_SQUARE, None, vec![std::mem::take(&mut argument.expr)]);
            }
            spend(Expr::Call(it), 1)
        }
        // No other operator makes a value larger than its operands.
        Expr::Call(it)
            if it.func_name == operators::ADD || it.func_name.starts_with(char::is_alphabetic) =>
        {
            spend(Expr::Call(it), 1)
        }
        Expr::List(it)
            if it
                .elements
                .iter()
                .all(|it| matches!(it.expr, Expr::Literal(_))) =>
        {
            Expr::List(it)
        }
        built @ (Expr::List(_) | Expr::Map(_)) => spend(built, 1),
        Expr::Comprehension(mut it) => {
            let steps = size(&mut it.loop_step);
            it.loop_cond.expr = spend(std::mem::take(&mut it.loop_cond.expr), steps);
            Expr::Comprehension(it)
        }
        other => other,
    };
    Ok(())
}

fn is_sets(expression: &IdedExpr) -> bool {
    matches!(&expression.expr, Expr::Ident(name) if name == "sets")
}

fn is_quadratic(call: &CallExpr) -> bool {
    QUADRATIC.contains(&&*call.func_name)
        || call.func_name.starts_with("sets.")
        || call.target.as_deref().is_some_and(is_sets)
}

/// `\w` and its like match only ASCII in Kubernetes. The crate's match Unicode, and compile far larger.
fn with_ascii_classes(pattern: &str) -> String {
    let (mut ascii, mut rest) = (String::new(), pattern.chars());
    while let Some(next) = rest.next() {
        match (next == '\\').then(|| rest.next()).flatten() {
            Some('d') => ascii += "[0-9]",
            Some('D') => ascii += "[^0-9]",
            Some('s') => ascii += r"[\t\n\f\r\x20]",
            Some('S') => ascii += r"[^\t\n\f\r\x20]",
            Some('w') => ascii += "[[:word:]]",
            Some('W') => ascii += "[[:^word:]]",
            escaped => ascii.extend([next].into_iter().chain(escaped)),
        }
    }
    ascii
}

fn pattern_steps(pattern: &str) -> Result<i64, String> {
    let compiles = |(bytes, _): &(usize, i64)| {
        RegexBuilder::new(pattern)
            .size_limit(*bytes)
            .build()
            .is_ok()
    };
    let found = PATTERN_STEPS.into_iter().find(compiles);
    Ok(found
        .ok_or("has a regular expression that is wrong or too large")?
        .1)
}

/// `cel.bind(name, value, body)`, as a loop over nothing.
fn bind(call: CallExpr) -> Option<Expr> {
    let [name, accu_init, result] = call.args.try_into().ok()?;
    let Expr::Ident(accu_var) = name.expr else {
        return None;
    };
    Some(Expr::Comprehension(Box::new(ComprehensionExpr {
        iter_range: node(Expr::List(Default::default())),
        accu_var,
        accu_init,
        result,
        ..ComprehensionExpr::default()
    })))
}
