//! Each page's request: the list's options, then its host's, then its row's.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use surefetch::{Format, Method, PageKey, PageOptions, Request, Target, Tier, Variant};
use surefetch_page::is_within;

use super::demand::{Demand, Role};
use crate::json::to_json;

/// Options that replace the job's own for some of its pages. What is not set stays as it is.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Overrides {
    /// See [`PageOptions::auto`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub auto: Option<bool>,
    /// See [`PageOptions::render`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub render: Option<bool>,
    /// See [`PageOptions::premium`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub premium: Option<bool>,
    /// See [`PageOptions::country`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub country: Option<String>,
    /// See [`PageOptions::wait_for`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub wait_for: Option<String>,
    /// Each replaces the job's header of that name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub headers: Vec<(String, String)>,
    /// Each replaces the job's parameter of that name.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub params: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) method: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) body: Option<String>,
}

impl std::fmt::Debug for Overrides {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // Headers, parameters and bodies can hold cookies.
        f.debug_struct("Overrides").finish_non_exhaustive()
    }
}

impl Overrides {
    pub(crate) fn apply(&self, request: &mut Request) {
        let options = &mut request.options;
        options.auto = self.auto.unwrap_or(options.auto);
        options.render = self.render.unwrap_or(options.render);
        options.premium = self.premium.unwrap_or(options.premium);
        // Providers take either their auto mode or a tier, so the more particular word counts.
        if self.auto == Some(true) {
            options.render = self.render == Some(true);
            options.premium = self.premium == Some(true);
        } else if self.render == Some(true) || self.premium == Some(true) {
            options.auto = false;
        }
        options.country = self.country.clone().or(options.country.take());
        options.wait_for = self.wait_for.clone().or(options.wait_for.take());
        options.headers.retain(|(name, _)| {
            !self
                .headers
                .iter()
                .any(|(own, _)| own.eq_ignore_ascii_case(name))
        });
        options.headers.extend(self.headers.iter().cloned());
        options.params.extend(self.params.clone());
        if let Some(method) = self
            .method
            .as_ref()
            .and_then(|name| name.parse::<Method>().ok())
        {
            request.method = method;
        }
        if let Some(body) = &self.body {
            request.body = body.clone().into();
        }
    }

    /// What the links on a page with these take over.
    pub(crate) fn for_links(&self) -> Option<Overrides> {
        let mut inherited = Overrides {
            method: None,
            body: None,
            ..self.clone()
        };
        inherited
            .headers
            .retain(|(name, _)| !name.eq_ignore_ascii_case("content-type"));
        inherited.unless_empty()
    }

    pub(crate) fn unless_empty(self) -> Option<Overrides> {
        (self != Overrides::default()).then_some(self)
    }

    pub(crate) fn to_json(&self) -> String {
        to_json(self)
    }
}

/// A page that the list wants.
#[derive(Clone, Debug)]
pub(crate) struct Sought {
    pub key: PageKey,
    pub host: String,
    pub own: Option<Overrides>,
    pub demand: Demand,
}

impl Sought {
    pub fn plain(key: PageKey, target: &Target) -> Sought {
        Sought {
            key,
            host: target.host().into(),
            own: None,
            demand: Demand::default(),
        }
    }
}

#[derive(Clone)]
pub(crate) struct Requests {
    options: PageOptions,
    hosts: BTreeMap<String, Overrides>,
    variant: Variant,
    is_repeatable: bool,
}

impl Requests {
    pub fn new(options: &PageOptions, hosts: &BTreeMap<String, Overrides>) -> Requests {
        Requests {
            options: options.clone(),
            hosts: hosts.clone(),
            variant: Variant::of(options),
            is_repeatable: Request::get("").options(options.clone()).is_repeatable(),
        }
    }

    /// The tier of the pages that have none of their own.
    pub fn tier(&self) -> Tier {
        self.options.tier()
    }

    pub fn of(&self, url: &str, host: &str, own: Option<&Overrides>, role: Role) -> Request {
        let mut request = Request::get(url).options(self.options.clone());
        for overrides in self.of_host(host).into_iter().chain(own) {
            overrides.apply(&mut request);
        }
        if role == Role::Robots {
            // It is plain text, whatever the site's pages need.
            request.options.render = false;
            request.options.wait_for = None;
            request.options.format = Format::Html;
            request.options.params.clear();
        }
        request
    }

    /// Names the page at this target, or says why its options make no request.
    pub fn seek(
        &self,
        target: &Target,
        own: Option<Overrides>,
        role: Role,
    ) -> Result<Sought, surefetch::Error> {
        let host = target.host();
        let mut sought = Sought {
            own,
            ..Sought::plain(PageKey([0; 16]), target)
        };
        sought.demand.role = role;
        if self.is_repeatable
            && role != Role::Robots
            && sought.own.is_none()
            && self.of_host(host).is_empty()
        {
            sought.key = self.variant.key(target);
            return Ok(sought);
        }
        let request = self.of(target.url().as_str(), host, sought.own.as_ref(), role);
        request.check()?;
        sought.key = request.key()?;
        sought.demand.own_tier = Some(request.options.tier()).filter(|tier| *tier != self.tier());
        if !request.is_repeatable() {
            sought.demand.role = Role::Action;
        }
        Ok(sought)
    }

    /// A domain's options come before its subdomain's.
    fn of_host(&self, host: &str) -> Vec<&Overrides> {
        let mut fitting = Vec::from_iter(
            self.hosts
                .iter()
                .filter(|(domain, _)| is_within(host, domain)),
        );
        fitting.sort_by_key(|(domain, _)| domain.len());
        fitting
            .into_iter()
            .map(|(_, overrides)| overrides)
            .collect()
    }
}
