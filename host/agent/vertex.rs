//! What the CLIs have in common when they use Google's Vertex AI.

pub const DEFAULT_LOGIN: &str = "your Google Cloud credentials";

pub fn origin(location: &str) -> String {
    match location {
        "global" => "https://aiplatform.googleapis.com".into(),
        "us" | "eu" => format!("https://aiplatform.{location}.rep.googleapis.com"),
        region => format!("https://{region}-aiplatform.googleapis.com"),
    }
}
