//! Renders the body of a task file, with that file's grants alone.

mod functions;

use errand_sdk::{Failure, Inputs, MATERIAL_NOTICE, Plan, Result, parse};
use minijinja::{Environment, UndefinedBehavior, Value, context};

errand_sdk::definition!(build);

/// The payload with which the host asks only for a check of the syntax.
const NO_PAYLOAD: &str = "null";

fn build(inputs: &Inputs, plan: &Plan) -> Result<String> {
    let source =
        inputs.template().ok_or_else(|| Failure::invalid_input("there is no task file"))?;
    let mut environment = Environment::new();
    environment.set_undefined_behavior(UndefinedBehavior::SemiStrict);
    environment.set_debug(true);
    let requests = functions::add_to(&mut environment);
    let template =
        environment.template_from_str(&source).map_err(|error| explain(&error, &source))?;
    if inputs.payload() == NO_PAYLOAD {
        return Ok(String::new());
    }

    let input: Value = parse(&inputs.payload())?;
    let (resolved, files) = functions::named_by(inputs, &input)?;
    let text = inputs.user_text().unwrap_or_default();
    let brief = template.render(context! { input, resolved, files, text });
    let requests = requests.lock().expect("one thread");
    let brief = brief
        .map_err(|error| requests.refusal.clone().unwrap_or_else(|| explain(&error, &source)))?;
    requests.title.iter().try_for_each(|title| plan.set_title(title))?;
    Ok(match requests.quotes_material {
        true => format!("{MATERIAL_NOTICE}\n\n{}", brief.trim()),
        false => brief.trim().into(),
    })
}

fn explain(error: &minijinja::Error, source: &str) -> Failure {
    let line = error.line().unwrap_or(1);
    if let Some(failure) =
        std::error::Error::source(error).and_then(|cause| cause.downcast_ref::<Failure>())
    {
        return Failure { message: format!("line {line}: {}", failure.message), ..failure.clone() };
    }
    let detail = error.detail().map(|detail| format!(": {detail}")).unwrap_or_default();
    let place =
        error.range().and_then(|range| source.get(range)).filter(|place| !place.trim().is_empty());
    let place = place.map(|place| format!(", at `{place}`")).unwrap_or_default();
    Failure::invalid_input(format!("line {line}: {}{detail}{place}", error.kind()))
}
