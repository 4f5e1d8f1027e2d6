//! The address of a row's page in the controller's web UI.

use url::Url;

use super::app::App;
use super::commands::{CommandResult, Hint};
use super::event::Effect;
use super::style::Tone;

/// Something with a page of its own. Each holds an id such as `awx:7`.
#[derive(Debug, Clone, Copy)]
pub enum WebPage<'a> {
    Job { id: &'a str, kind: &'a str },
    Host(&'a str),
    Inventory(&'a str),
    Template { id: &'a str, is_workflow: bool },
}

impl WebPage<'_> {
    /// None if it is not on the controller. AAP 2.5, behind its gateway, has other paths than AWX.
    fn path(self, is_gateway: bool) -> Option<String> {
        let (Self::Job { id, .. } | Self::Host(id) | Self::Inventory(id) | Self::Template { id, .. }) = self;
        let number: u64 = id.strip_prefix("awx:")?.parse().ok()?;
        let (root, infrastructure) = if is_gateway {
            ("execution", "infrastructure/")
        } else {
            ("#", "")
        };

        let rest = match self {
            Self::Job { kind, .. } => format!("jobs/{}/{number}/output", job_folder(kind)),
            Self::Host(_) => format!("{infrastructure}hosts/{number}/details"),
            Self::Inventory(_) => format!("{infrastructure}inventories/inventory/{number}/details"),
            Self::Template { is_workflow, .. } => {
                let kind = if is_workflow {
                    "workflow_job_template"
                } else {
                    "job_template"
                };
                format!(
                    "templates/{}/{number}/details",
                    if is_gateway {
                        kind.replace('_', "-")
                    } else {
                        kind.into()
                    }
                )
            }
        };
        Some(format!("{root}/{rest}"))
    }
}

fn job_folder(kind: &str) -> &'static str {
    match kind {
        "workflow_job" => "workflow",
        "project_update" => "project",
        "inventory_update" => "inventory",
        "ad_hoc_command" => "command",
        "system_job" => "management",
        _ => "playbook",
    }
}

impl App {
    fn link(&self) -> Result<Url, Hint> {
        let controller = self.status.as_ref().and_then(|status| status.controller.as_ref());
        let controller = controller.ok_or("no controller is set up, so there is no web UI")?;

        let focus = self.focus();
        let job = self
            .related_job()
            .map(|id| (id.to_string(), focus.job.or(self.loaded_job(id))));
        let job_page = job.as_ref().map(|(id, row)| WebPage::Job {
            id,
            kind: row.map_or("", |row| &row.job.kind),
        });
        let page = focus.web_page.or(focus.host_id.map(WebPage::Host)).or(job_page);
        let path = page
            .and_then(|page| page.path(controller.gateway))
            .ok_or("this row has no page on the controller")?;

        // The address comes from the engine, which may be remote, and is handed to the desktop.
        let base = controller.url.as_deref().unwrap_or_default().trim_end_matches('/');
        let url = Url::parse(&format!("{base}/{path}"))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"));
        url.ok_or_else(|| "the engine gave no web address for its controller".into())
    }

    pub(super) fn open_link(&mut self) -> CommandResult {
        let url = self.link()?;
        self.effects.push(Effect::OpenLink(url));
        Ok(())
    }

    pub(super) fn copy_link(&mut self) -> CommandResult {
        let url = self.link()?;
        self.flash(Tone::Good.text(format!("copied {url}")));
        self.effects.push(Effect::Copy(url.into()));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn awx_and_the_gateway_have_their_own_paths() {
        let job = WebPage::Job {
            id: "awx:7",
            kind: "workflow_job",
        };
        let template = WebPage::Template {
            id: "awx:8",
            is_workflow: false,
        };

        assert_eq!(job.path(false).unwrap(), "#/jobs/workflow/7/output");
        assert_eq!(job.path(true).unwrap(), "execution/jobs/workflow/7/output");
        assert_eq!(
            template.path(true).unwrap(),
            "execution/templates/job-template/8/details"
        );
        assert_eq!(WebPage::Host("local:web").path(false), None);
    }
}
