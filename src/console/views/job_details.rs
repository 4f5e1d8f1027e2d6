//! Who asked for one job, who approved it, and what it was given. These are the lines that `hostgate show` prints.

use super::prelude::*;
use crate::domain::job::JobId;
use crate::protocol::filter::Searchable;
use crate::protocol::{Ask, DescribeJob, JobDetail};

pub struct JobDetails(pub JobId);

pub struct DetailLine {
    number: u64,
    label: &'static str,
    text: String,
}

impl Searchable for DetailLine {
    const FIELDS: &[&str] = &["what", "value"];

    fn values(&self) -> Vec<String> {
        vec![self.label.into(), self.text.clone()]
    }
}

fn lines_of(detail: &JobDetail) -> Vec<DetailLine> {
    let facts = (0..).zip(detail.facts());
    facts
        .map(|(number, (label, text))| DetailLine { number, label, text })
        .collect()
}

impl View for JobDetails {
    type Row = DetailLine;
    type RowId = u64;

    const TITLE: &str = "Job details";
    const COLUMNS: &[Column] = &[Column::new("WHAT", 12), Column::last("VALUE")];

    fn refresh(revisions: &Revisions) -> Refresh {
        Refresh::whole(revisions.jobs)
    }

    fn query(&self, _: FetchOptions) -> Query<DetailLine> {
        Query {
            request: DescribeJob {
                id: self.0,
                all_hosts: false,
            }
            .into(),
            read_reply: |reply| DescribeJob::extract(reply).map(|detail| lines_of(&detail).into()),
        }
    }

    fn id(line: &DetailLine) -> u64 {
        line.number
    }

    fn cells(line: &DetailLine, _: &DisplayClock) -> Vec<Text> {
        vec![Tone::Quiet.text(line.label), plain(&line.text)]
    }

    fn sort_key(line: &DetailLine, column: Option<&str>) -> SortKey {
        match column {
            Some("WHAT") => SortKey::text(line.label),
            Some(_) => SortKey::text(&line.text),
            None => SortKey::count(line.number),
        }
    }

    fn facts(line: &DetailLine, _: &DisplayClock) -> Vec<Fact> {
        vec![fact(line.label, plain(&line.text))]
    }

    fn copy_text(line: &DetailLine) -> String {
        line.text.clone()
    }

    fn empty_text(&self, _: &App) -> Vec<Text> {
        advice("Nothing is known of this job.", "Press esc to go back.")
    }

    fn heading(&self) -> String {
        format!("details of {}", self.0)
    }
}
