//! Hands a stored task to an exporter.

use std::path::{Path, PathBuf};

use serde_json::{Map, Value, json};

use super::event_summary::summarize_event;
use crate::app::Errand;
use crate::base::error::Result;
use crate::model::{Artifact, Body, EventFilter, EventType, Part, TaskKey};
use crate::plugin::{ExportPart, ExportRequest};
use crate::store::Store;
use crate::view;

const TIMELINE_EVENTS: usize = 1000;

pub struct ExportOptions {
    pub format: String,
    pub options: Vec<(String, String)>,
    pub output_dir: PathBuf,
    pub replace: bool,
}

impl Errand {
    /// Returns the files written.
    pub async fn export(&self, task: TaskKey, export: ExportOptions) -> Result<Vec<PathBuf>> {
        let exporter = self.catalog.exporter(&export.format)?;
        let options = exporter.spec.options.complete_with(Map::new(), &export.options);
        let options = options
            .map_err(|error| error.about(format_args!("the options of {}", export.format)))?;
        if let Some(project) = self.store()?.task(task)?.project {
            self.check_pin(project.as_ref(), exporter.plugin)?;
        }
        let plugin = self.load_from_catalog(exporter.plugin).await?;

        let store = Store::open(self.store()?.dir())?;
        let request =
            request(store, task, &export.format, &options, &export.output_dir, export.replace)?;
        Ok(plugin.loaded.export(request).await?.files)
    }
}

/// The exporter sees one moment of the task, however long it takes.
pub(crate) fn request<'a>(
    store: Store,
    task: TaskKey,
    format: &'a str,
    options: &'a Value,
    output_dir: &'a Path,
    replace: bool,
) -> Result<ExportRequest<'a>> {
    let store = store.frozen()?;
    let summary = view::plugin::summary(&store.task(task)?, store.launch(task)?);
    let artifacts = store.artifacts(task)?;
    let parts = artifacts
        .iter()
        .flat_map(|artifact| artifact.parts.iter().map(|part| describe(artifact, part)))
        .collect();
    let timeline = timeline(&store, task)?;
    let open = Box::new(move |body: &Body| store.content(body));
    Ok(ExportRequest { format, options, summary, timeline, parts, open, output_dir, replace })
}

fn timeline(store: &Store, task: TaskKey) -> Result<Value> {
    let filter = EventFilter {
        task: Some(task),
        without: Some(EventType::StreamArtifact),
        ..EventFilter::default()
    };
    let events = store.latest_events(&filter, Some(TIMELINE_EVENTS))?;
    let entries = events.iter().map(|event| {
        let (state, text) = summarize_event(event);
        json!({"type": event.kind, "created_at": event.created_at, "state": state, "text": text})
    });
    Ok(entries.collect())
}

fn describe(artifact: &Artifact, part: &Part) -> (ExportPart, Body) {
    let meta = json!({
        "artifact_name": artifact.name,
        "artifact_description": artifact.description,
        "metadata": part.metadata,
        "size": part.body.size(),
    });
    let described = ExportPart {
        artifact_id: artifact.id.clone(),
        kind: part.kind.to_string(),
        media_type: part.media_type.clone(),
        filename: part.filename.clone(),
        meta: meta.to_string(),
    };
    (described, part.body.clone())
}
