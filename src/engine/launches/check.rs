//! Makes every check of a launch, and says what it would do.

use super::targets::require_limits;
use super::{Launches, permission};
use crate::domain::Result;
use crate::domain::access::Actor;
use crate::domain::launch::{self, LaunchSpec, LaunchVariables, Reach, Template};
use crate::engine::services::{Freshness, LoadedConfig};
use crate::protocol::{LaunchPreview, LaunchTarget};
use crate::secrets::hashing::sha256;

/// A launch that has passed every check.
pub(super) struct Checked {
    pub template: Template,
    pub reach: Reach,
    pub variables: LaunchVariables,
    pub preview: LaunchPreview,
}

impl Launches {
    pub async fn match_hosts(&self, actor: &Actor, spec: &LaunchSpec) -> Result<Vec<LaunchTarget>> {
        let config = self.config.get();
        let cached = self.freshness(false);
        let (_, reach) = self.find_reach(&config, actor, spec, cached).await?;
        Ok(self.find_targets(&config, &reach, cached).await?.targets)
    }

    pub async fn preview(&self, actor: &Actor, spec: &LaunchSpec) -> Result<LaunchPreview> {
        Ok(self.check(&self.config.get(), actor, spec).await?.preview)
    }

    fn freshness(&self, force: bool) -> Freshness {
        Freshness {
            revision: self.revisions.hosts(),
            force,
        }
    }

    async fn find_reach(
        &self,
        config: &LoadedConfig,
        actor: &Actor,
        spec: &LaunchSpec,
        freshness: Freshness,
    ) -> Result<(Template, Reach)> {
        let fetch = config.backends.launcher()?.template(&spec.template);
        let root = self
            .templates
            .get(config, spec.template.clone(), freshness, fetch)
            .await?;
        permission::require_template(config, actor, &root.template)?;
        permission::refuse_guarded_steps(config, &root)?;

        let inventory = match &spec.inventory {
            Some(wanted) => Some(self.find_inventory(config, wanted, freshness).await?.link),
            None => None,
        };
        let reach = launch::reach(&root, spec, inventory)?;
        Ok((root.template, reach))
    }

    pub(super) async fn check(&self, config: &LoadedConfig, actor: &Actor, spec: &LaunchSpec) -> Result<Checked> {
        let fresh = self.freshness(true);
        let (template, reach) = self.find_reach(config, actor, spec, fresh).await?;
        permission::require_variables(config, actor, &template, spec)?;
        let variables = launch::launch_variables(&template, spec)?;

        let found = self.find_targets(config, &reach, fresh).await?;
        if !spec.all_hosts {
            require_limits(&reach)?;
        }

        let check = template.check || reach.sends_check;
        let shown = serde_json::json!([template.id, reach.settings, check, variables.shown, found.host_names]);
        let preview = LaunchPreview {
            targets: found.targets,
            limit: reach.settings.limit.clone().filter(|limit| !limit.is_empty()),
            tags: reach.settings.tags.clone().filter(|tags| !tags.is_empty()),
            check,
            variables: variables.shown.clone(),
            seen: sha256(shown.to_string().as_bytes()),
            key: format!("{:032x}", fastrand::u128(..)),
        };
        Ok(Checked {
            template,
            reach,
            variables,
            preview,
        })
    }
}
