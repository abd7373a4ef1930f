//! The tools as a host sees them, and the check of a call against that.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::arguments::{
    FollowArguments, JobArguments, JobIdArgument, LengthArgument, MapArguments, OffsetArgument,
    PageArguments, PageIdArgument, QualityArguments, RefreshArgument, ResultsArguments,
    UrlArgument, ViewArguments,
};
use super::error::{Result, ToolError};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum ToolKind {
    Fetch,
    Extract,
    ReadPage,
    Map,
    StartJob,
    ListJobs,
    JobStatus,
    JobResults,
    Spend,
}

impl ToolKind {
    pub const ALL: [ToolKind; 9] = [
        ToolKind::Fetch,
        ToolKind::Extract,
        ToolKind::ReadPage,
        ToolKind::Map,
        ToolKind::StartJob,
        ToolKind::ListJobs,
        ToolKind::JobStatus,
        ToolKind::JobResults,
        ToolKind::Spend,
    ];

    pub fn describe(self) -> Tool {
        let (name, description, groups) = match self {
            ToolKind::Fetch => (
                "fetch",
                "Buy one web page, as Markdown by default. A long page is cut; read_page gives the rest for free.",
                vec![
                    schema::<UrlArgument>(),
                    schema::<RefreshArgument>(),
                    schema::<ViewArguments>(),
                    schema::<LengthArgument>(),
                    schema::<PageArguments>(),
                    schema::<QualityArguments>(),
                ],
            ),
            ToolKind::Extract => (
                "extract",
                "Buy one page through the provider's structured extraction, as JSON.",
                vec![
                    schema::<UrlArgument>(),
                    schema::<RefreshArgument>(),
                    schema::<LengthArgument>(),
                    schema::<PageArguments>(),
                ],
            ),
            ToolKind::ReadPage => (
                "read_page",
                "More of a page already bought, or fields from it. Free.",
                vec![
                    schema::<PageIdArgument>(),
                    schema::<OffsetArgument>(),
                    schema::<LengthArgument>(),
                    schema::<ViewArguments>(),
                ],
            ),
            ToolKind::Map => (
                "map",
                "Buy a site's robots.txt and sitemaps, and list its URLs. Other parts and patterns are free for the day.",
                vec![
                    schema::<MapArguments>(),
                    schema::<OffsetArgument>(),
                    schema::<LengthArgument>(),
                    schema::<PageArguments>(),
                    schema::<QualityArguments>(),
                ],
            ),
            ToolKind::StartJob => (
                "start_job",
                "Buy many pages in the background, under a spend cap. The same URLs again resume the job. For an \
                 edited list, pass the earlier job_id, so that only new URLs are bought.",
                vec![
                    schema::<JobArguments>(),
                    schema::<FollowArguments>(),
                    schema::<ViewArguments>(),
                    schema::<PageArguments>(),
                    schema::<QualityArguments>(),
                ],
            ),
            ToolKind::ListJobs => (
                "list_jobs",
                "The stored jobs, newest first. Free.",
                vec![schema::<OffsetArgument>()],
            ),
            ToolKind::JobStatus => (
                "job_status",
                "A job's progress, outcomes and spend. Free.",
                vec![schema::<JobIdArgument>()],
            ),
            ToolKind::JobResults => (
                "job_results",
                "A job's records in input order, each with a page_id for read_page. For fields alone, set compact. Free.",
                vec![
                    schema::<JobIdArgument>(),
                    schema::<ResultsArguments>(),
                    schema::<OffsetArgument>(),
                    schema::<LengthArgument>(),
                    schema::<ViewArguments>(),
                ],
            ),
            ToolKind::Spend => (
                "spend",
                "What this server has spent so far, and its cap. Free.",
                Vec::new(),
            ),
        };
        let spends = matches!(
            self,
            ToolKind::Fetch | ToolKind::Extract | ToolKind::Map | ToolKind::StartJob
        );
        let annotations = ToolAnnotations::new()
            .read_only(!spends)
            .destructive(false)
            .open_world(spends);
        Tool::new(name, description, merge(groups)).with_annotations(annotations)
    }
}

fn schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::default().with(|settings| settings.inline_subschemas = true);
    settings.into_generator().into_root_schema_for::<T>()
}

/// One object with the members of all these.
fn merge(groups: Vec<Schema>) -> JsonObject {
    let mut properties = JsonObject::new();
    let mut required = Vec::new();
    for group in groups {
        let group = group.to_value();
        for (name, property) in group["properties"].as_object().into_iter().flatten() {
            properties.insert(name.clone(), plain(property));
        }
        required.extend(group["required"].as_array().into_iter().flatten().cloned());
    }
    JsonObject::from_iter([
        ("type".into(), json!("object")),
        ("properties".into(), properties.into()),
        ("required".into(), required.into()),
    ])
}

/// Some hosts refuse a parameter with several types, or with a keyword that they do not know.
fn plain(property: &Value) -> Value {
    let mut plain = JsonObject::new();
    for keyword in ["type", "description", "items", "enum"] {
        if let Some(value) = property.get(keyword) {
            plain.insert(keyword.into(), value.clone());
        }
    }
    // An optional parameter is derived as its own type or null.
    if let Some(own_type) = property["type"].get(0) {
        plain.insert("type".into(), own_type.clone());
    }
    plain.into()
}

/// A call's arguments, with the names that its tool takes.
pub(super) struct Arguments(Value);

impl Arguments {
    /// A misspelt option would otherwise be ignored, and the wrong page bought.
    pub fn check(tool: &Tool, mut given: JsonObject) -> Result<Arguments> {
        given.retain(|_, value| !value.is_null());
        let properties = &tool.input_schema["properties"];
        let required = tool.input_schema["required"]
            .as_array()
            .into_iter()
            .flatten();
        if let Some(name) = required
            .filter_map(Value::as_str)
            .find(|name| !given.contains_key(*name))
        {
            let description = properties[name]["description"].as_str().unwrap_or_default();
            return Err(ToolError::MissingArgument {
                name: name.into(),
                description: description.into(),
            });
        }
        if let Some(name) = given.keys().find(|name| properties.get(name).is_none()) {
            let known = properties
                .as_object()
                .into_iter()
                .flat_map(|all| all.keys().cloned())
                .collect();
            return Err(ToolError::UnknownArgument {
                tool: tool.name.to_string(),
                name: name.clone(),
                known,
            });
        }
        Ok(Arguments(given.into()))
    }

    /// One group of the arguments.
    pub fn get<T: DeserializeOwned>(&self) -> Result<T> {
        serde_path_to_error::deserialize(&self.0).map_err(|error| ToolError::BadArgument {
            name: error.path().to_string(),
            source: error.into_inner(),
        })
    }
}
