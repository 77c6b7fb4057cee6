//! What a task file can call, besides MiniJinja's own filters.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use errand_sdk::{Failure, Inputs, Result, Source, parse, repository, workspace};
use minijinja::{Environment, Error, ErrorKind, Value};
use serde::Deserialize;

/// More than a brief may hold by default.
const MAX_TEXT_BYTES: u64 = 16 << 20;

/// What a template asked for while it was rendered.
#[derive(Default)]
pub struct Requests {
    pub title: Option<String>,
    pub refusal: Option<Failure>,
    pub quotes_material: bool,
}

pub fn add_to(environment: &mut Environment) -> Arc<Mutex<Requests>> {
    environment.add_function("read", |path: &str| {
        answer(workspace::open(path).and_then(|file| text(&file)))
    });
    environment.add_function("find", |glob: &str| answer(errand_sdk::find_all(glob)));
    environment.add_function("diff", |base: Option<&str>| answer(diff(base.unwrap_or("HEAD"))));
    environment.add_function("commits", |base: Option<&str>, max: Option<u32>| {
        answer(
            repository::commits(base, max.unwrap_or(100))
                .and_then(|commits| parse::<Value>(&commits)),
        )
    });

    let requests = Arc::new(Mutex::new(Requests::default()));
    let shared = requests.clone();
    let request =
        move |change: &dyn Fn(&mut Requests)| change(&mut shared.lock().expect("one thread"));
    let [for_title, for_fail, for_material] = [request.clone(), request.clone(), request];
    environment.add_function("title", move |title: &str| {
        for_title(&|requests| requests.title = Some(title.into()));
        ""
    });
    environment.add_function("fail", move |why: &str| -> std::result::Result<(), Error> {
        for_fail(&|requests| requests.refusal = Some(Failure::invalid_input(why)));
        Err(ErrorKind::InvalidOperation.into())
    });
    environment.add_filter("material", move |text: &str, what: Option<&str>| {
        for_material(&|requests| requests.quotes_material = true);
        errand_sdk::material(what.unwrap_or("text"), text)
    });
    requests
}

/// What the host found for the payload's fields, and the text of the files among them.
pub fn named_by(inputs: &Inputs, payload: &Value) -> Result<(Value, Value)> {
    let (mut resolved, mut files) = (BTreeMap::new(), BTreeMap::new());
    for field in payload.try_iter().into_iter().flatten().map(|name| name.to_string()) {
        if let Ok(file) = inputs.file(&field) {
            files.insert(field.clone(), text(&file)?);
        }
        if let Ok(facts) = inputs.resolved(&field) {
            resolved.insert(field, parse::<Value>(&facts)?);
        }
    }
    Ok((resolved.into(), files.into()))
}

fn answer<T>(outcome: Result<T>) -> std::result::Result<T, Error> {
    outcome.map_err(|failure| Error::from(ErrorKind::InvalidOperation).with_source(failure))
}

/// The same text whether the file was saved on Windows or not.
fn text(source: &Source) -> Result<String> {
    if source.size() > MAX_TEXT_BYTES {
        return Err(Failure::new("limit", "a task file reads at most 16 MiB at a time"));
    }
    Ok(source.text(MAX_TEXT_BYTES)?.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
}

fn diff(base: &str) -> Result<String> {
    #[derive(Deserialize)]
    struct Summary {
        files: Vec<File>,
    }
    #[derive(Deserialize)]
    struct File {
        path: String,
        withheld: bool,
    }
    let comparison = repository::compare(base)?;
    let files = parse::<Summary>(&comparison.summary())?.files;
    let patch = |(index, file): (u32, File)| match file.withheld {
        true => {
            Ok(format!("[the diff of {:?} is withheld, because it may hold secrets]\n", file.path))
        }
        false => text(&comparison.patch(index)?),
    };
    (0..).zip(files).map(patch).collect()
}
