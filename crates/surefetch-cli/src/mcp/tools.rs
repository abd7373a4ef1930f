//! The tools as a host sees them. Each parameter has one plain type, since some hosts refuse anything else.

use rmcp::model::{JsonObject, Tool, ToolAnnotations};
use serde_json::{Value, json};

fn parameter(name: &str) -> Value {
    let plain = |kind: &str, description: &str| json!({"type": kind, "description": description});
    let texts = |description: &str| json!({"type": "array", "items": {"type": "string"}, "description": description});
    match name {
        "url" => plain("string", "The page's http or https URL."),
        "urls" => texts("The URLs, up to 100,000. A repeated one is fetched once."),
        "format" => json!({
            "type": "string", "enum": ["markdown", "html", "text", "pdf", "screenshot"], "description": "Default markdown.",
        }),
        "auto" => plain(
            "boolean",
            "Let the provider escalate until a setup works. Can cost many times more.",
        ),
        "render" => plain(
            "boolean",
            "Render in a browser. Costs about five times more.",
        ),
        "premium" => plain(
            "boolean",
            "Use residential addresses. Costs about ten times more.",
        ),
        "country" => plain("string", "Two letters, such as de. Usually needs premium."),
        "wait_for" => plain("string", "A CSS selector to wait for. Needs render."),
        "headers" => plain("object", "Headers for the site, by name."),
        "params" => plain("object", "The provider's own parameters, by name."),
        "select" => texts(
            "Fields to return in place of the page, each NAME=CSS: price=.price, link=a.next@href, tags[]=.tag (all matches), \
             note?=.note (optional).",
        ),
        "max_chars" => plain(
            "integer",
            "The most characters to return. Default 20000, at most 200000.",
        ),
        "page_id" => plain("string", "From an earlier fetch, extract or job_results."),
        "offset" => plain(
            "integer",
            "Where to go on: the next_offset of the last result. Default 0.",
        ),
        "max_spend" => plain("string", "The job's spend cap, such as 2usd or 500credits."),
        "refresh_older_than" => plain(
            "string",
            "Buy this job's stored pages again if they are older than this, such as 7d.",
        ),
        "job_id" => plain("string", "From start_job."),
        other => unreachable!("{other} is not a parameter"),
    }
}

fn tool(name: &'static str, description: &'static str, required: &str, optional: &str) -> Tool {
    let names = required
        .split_whitespace()
        .chain(optional.split_whitespace());
    let properties: JsonObject = names.map(|name| (name.into(), parameter(name))).collect();
    let required: Vec<_> = required.split_whitespace().collect();
    let schema = [
        ("type", json!("object")),
        ("properties", properties.into()),
        ("required", json!(required)),
    ];
    let spends = ["fetch", "extract", "start_job"].contains(&name);
    let annotations = ToolAnnotations::new()
        .read_only(!spends)
        .destructive(false)
        .open_world(spends);
    Tool::new(
        name,
        description,
        JsonObject::from_iter(schema.map(|(name, value)| (name.into(), value))),
    )
    .with_annotations(annotations)
}

pub fn all() -> Vec<Tool> {
    let page = "auto render premium country wait_for headers params";
    vec![
        tool(
            "fetch",
            "Buy one web page, as Markdown by default. A long page is cut; read_page gives the rest for free.",
            "url",
            &format!("format select max_chars {page}"),
        ),
        tool(
            "extract",
            "Buy one page through the provider's structured extraction, as JSON.",
            "url",
            &format!("max_chars {page}"),
        ),
        tool(
            "read_page",
            "More of a page already bought. If it was fetched with select or as html, also other fields from it. Free.",
            "page_id",
            "offset max_chars select format",
        ),
        tool(
            "start_job",
            "Buy many pages in the background, under a spend cap. The same URLs again resume the job. For an edited list, pass the earlier job_id, so that only new URLs are bought.",
            "urls max_spend",
            &format!("job_id format select refresh_older_than {page}"),
        ),
        tool(
            "job_status",
            "A job's progress, outcomes and spend. Free.",
            "job_id",
            "",
        ),
        tool(
            "job_results",
            "A job's records in input order, each with a page_id for read_page. Free.",
            "job_id",
            "offset max_chars select format",
        ),
        tool(
            "spend",
            "What this server has spent so far, and its cap. Free.",
            "",
            "",
        ),
    ]
}
