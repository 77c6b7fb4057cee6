use std::fmt;

use serde::{Deserialize, Serialize};

/// What an agent may reach.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "Written", into = "Written")]
pub enum Network {
    /// Only the hosts of its own model.
    #[default]
    Model,
    /// Those, and these too.
    Hosts(Vec<HostPattern>),
    Open,
}

#[derive(Serialize, Deserialize)]
#[serde(untagged, expecting = "network must be \"model\", \"open\" or a list of hosts")]
enum Written {
    Word(String),
    Hosts(Vec<String>),
}

impl TryFrom<Written> for Network {
    type Error = String;

    fn try_from(written: Written) -> Result<Self, String> {
        match written {
            Written::Word(word) if word == "model" => Ok(Self::Model),
            Written::Word(word) if word == "open" => Ok(Self::Open),
            Written::Word(_) => {
                Err("network must be \"model\", \"open\" or a list of hosts".into())
            }
            Written::Hosts(hosts) => hosts
                .into_iter()
                .map(HostPattern::try_from)
                .collect::<Result<_, _>>()
                .map(Self::Hosts),
        }
    }
}

impl From<Network> for Written {
    fn from(network: Network) -> Self {
        match network {
            Network::Model => Self::Word("model".into()),
            Network::Open => Self::Word("open".into()),
            Network::Hosts(hosts) => Self::Hosts(hosts.into_iter().map(String::from).collect()),
        }
    }
}

/// `model`, `open`, or hosts with commas between them.
impl std::str::FromStr for Network {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let hosts = || Written::Hosts(text.split(',').map(|host| host.trim().into()).collect());
        Self::try_from(Written::Word(text.into())).or_else(|_| hosts().try_into())
    }
}

impl Network {
    pub fn hosts(&self) -> &[HostPattern] {
        if let Self::Hosts(hosts) = self { hosts } else { &[] }
    }

    /// Whether this allows all that `other` does.
    pub fn covers(&self, other: &Self) -> bool {
        let is_covered = |host| self.hosts().iter().any(|own| own.covers(host));
        *self == Self::Open || (*other != Self::Open && other.hosts().iter().all(is_covered))
    }
}

impl fmt::Display for Network {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hosts: Vec<_> = self.hosts().iter().map(ToString::to_string).collect();
        match self {
            Self::Open => f.write_str("open: the agent can send the project to anyone"),
            _ if hosts.is_empty() => f.write_str("only the agent's model provider"),
            _ => write!(
                f,
                "the agent's model provider, and it can send the project to {}",
                hosts.join(", ")
            ),
        }
    }
}

/// A host name or address, or `*.` and a domain, with a port or without (then 80 and 443).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    pub host: String,
    pub port: Option<u16>,
}

impl HostPattern {
    pub fn of_url(url: &url::Url) -> Option<Self> {
        Some(Self {
            host: url.host_str()?.trim_end_matches('.').into(),
            port: url.port_or_known_default(),
        })
    }

    pub fn covers(&self, other: &Self) -> bool {
        let below = self.host.strip_prefix('*').is_some_and(|domain| other.host.ends_with(domain));
        let usual_port = self.port.is_none() && matches!(other.port, Some(80 | 443));
        (below || self.host == other.host) && (usual_port || self.port == other.port)
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let invalid = || {
            format!("{text:?} is not a host such as example.com, *.example.com or localhost:8080")
        };
        let (wildcard, rest) = text.strip_prefix("*.").map_or(("", &text[..]), |rest| ("*.", rest));
        let (host, port) = match rest.rsplit_once(':').filter(|_| !rest.ends_with(']')) {
            Some((host, port)) => (host, Some(port.parse().map_err(|_| invalid())?)),
            None => (rest, None),
        };
        let host = url::Host::parse(host).map_err(|_| invalid())?.to_string();
        let is_plain = host.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:[]".contains(c));
        if !is_plain || (!wildcard.is_empty() && !host.contains('.')) {
            return Err(invalid());
        }
        Ok(Self { host: format!("{wildcard}{}", host.trim_end_matches('.')), port })
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn covers(granted: &str, wanted: &str) -> bool {
        granted.parse::<Network>().unwrap().covers(&wanted.parse().unwrap())
    }

    #[test]
    fn a_grant_covers_only_its_own_hosts_and_ports() {
        assert!(
            covers("Example.com", "example.com.:443") && covers("*.example.com", "a.b.example.com")
        );
        assert!(
            covers("open", "a.com") && covers("a.com", "model") && covers("[::1]:80", "[::1]:80")
        );
        for wanted in
            ["example.com:22", "evilexample.com", "example.com.evil.org", "a.example.com", "open"]
        {
            assert!(!covers("example.com", wanted), "{wanted}");
        }
        assert!(!covers("*.example.com", "evilexample.com"));
    }

    #[test]
    fn what_is_not_a_host_is_refused() {
        for text in ["*", "*.com", "https://a.com", "a.com/path", "a b", "a.com:x", ""] {
            assert!(text.parse::<Network>().is_err(), "{text}");
        }
    }
}
