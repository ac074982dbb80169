//! Runs a compiled selector on one device.

use std::{
    cell::Cell,
    collections::HashMap,
    panic::{AssertUnwindSafe, catch_unwind},
};

use gpu_types::cluster::{Attribute, Device};
use kube_cel::{
    KubeCelExt,
    cel::{
        Context, ExecutionError, ResolveResult, Value,
        common::ast::{Expr, LiteralValue},
    },
};

use super::compile::{Program, SPEND, SPEND_SQUARE, call, node};

thread_local! {
    /// The steps that the present evaluation has left. `None` once it has asked for more.
    static LEFT: Cell<Option<u64>> = const { Cell::new(None) };

    static FUNCTIONS: Context<'static> = {
        let mut context = Context::default().with_all();
        context.add_function(SPEND, spend);
        context.add_function(SPEND_SQUARE, spend_square);
        context
    };
}

fn spend(value: Value, steps: i64) -> ResolveResult {
    LEFT.set(
        LEFT.get()
            .and_then(|left| left.checked_sub(size(&value) + steps.unsigned_abs())),
    );
    match LEFT.get() {
        Some(_) => Ok(value),
        None => Err(ExecutionError::function_error(SPEND, "no steps are left")),
    }
}

fn spend_square(value: Value) -> ResolveResult {
    let steps = size(&value).saturating_pow(2) / 64;
    spend(value, steps.min(u32::MAX.into()) as i64)
}

fn size(value: &Value) -> u64 {
    1 + match value {
        Value::String(text) => text.len() as u64,
        Value::Bytes(bytes) => bytes.len() as u64,
        Value::List(items) => items.iter().map(size).sum(),
        Value::Map(map) => map
            .map
            .iter()
            .map(|(key, value)| size(&key.into()) + size(value))
            .sum(),
        _ => 0,
    }
}

/// Whether the program selects a device with the `attributes` that it reads, and the steps that it took.
/// `None` if it needs more than the `most`.
pub fn evaluate<'a>(
    program: &Program,
    device: &Device,
    attributes: impl Iterator<Item = (&'a str, &'a str, &'a Attribute)>,
    most: u64,
) -> Option<(Result<bool, String>, u64)> {
    LEFT.set(most.checked_sub(program.size));
    let run = |functions: &Context| {
        let [mut plain, mut capacities] =
            [(); 2].map(|()| HashMap::<&str, HashMap<&str, Value>>::new());
        for (domain, name, attribute) in attributes {
            let by_domain = match attribute {
                Attribute::Capacity(_) => &mut capacities,
                _ => &mut plain,
            };
            by_domain
                .entry(domain)
                .or_default()
                .insert(name, value(attribute, functions)?);
        }
        let fields = HashMap::from([
            ("driver", Value::from(device.attributes.driver())),
            ("allowMultipleAllocations", device.shareable.into()),
            ("attributes", plain.into()),
            ("capacity", capacities.into()),
        ]);
        let mut context = functions.new_inner_scope();
        context.add_variable_from_value("device", fields);
        context.resolve(&program.expression)
    };
    // A tenant writes the expression, and a fault in the interpreter must not stop the scheduler.
    let result = match catch_unwind(AssertUnwindSafe(|| FUNCTIONS.with(run))) {
        Ok(Ok(Value::Bool(selects))) => Ok(selects),
        Ok(Ok(_)) => Err("its result is neither true nor false".into()),
        Ok(Err(error)) => Err(error.to_string()),
        Err(_) => Err("the interpreter cannot run it".into()),
    };
    Some((result, most - LEFT.get()?))
}

fn value(attribute: &Attribute, functions: &Context) -> ResolveResult {
    let made_by = |function, text: &str| {
        let text = Expr::Literal(LiteralValue::String(text.into()));
        functions.resolve(&node(call(function, None, vec![text])))
    };
    match attribute {
        Attribute::Int(number) => Ok(Value::Int(*number)),
        Attribute::Bool(truth) => Ok(Value::Bool(*truth)),
        Attribute::Text(text) => Ok(Value::from(&**text)),
        Attribute::Version(text) => made_by("semver", text),
        Attribute::Capacity(amount) => made_by("quantity", &format!("{}n", amount.billionths())),
        Attribute::List(items) => {
            let items: Result<Vec<_>, _> = items.iter().map(|it| value(it, functions)).collect();
            items.map(Value::from)
        }
    }
}
