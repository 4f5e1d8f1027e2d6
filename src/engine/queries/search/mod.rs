//! Filters and sorts the long lists, and answers with only the rows around one place.
//!
//! A search reads one line of text for each row. `index` saves those lines in blocks, which makes that a hundred times
//! quicker. The lines of a block that is not saved are made from its rows.

mod index;
mod line;
mod sources;
mod window;

use std::collections::HashSet;
use std::ops::Range;

use self::line::{Order, Rank};
use self::sources::{AuditTrail, FirstIds, RowsOfList, Source};
use self::window::{Centre, Window};
use crate::domain::Result;
use crate::domain::audit::AuditEntry;
use crate::engine::queries::Queries;
use crate::protocol::filter::{Filter, Searchable};
use crate::protocol::{CallbackRow, Extent, ListedMachine, MAX_MATCHES, Matches, Place, Search, SearchExpectedRows};
use crate::store::{Db, SearchBlock, ids_of_block};

impl Queries {
    pub async fn search_callbacks(&self, request: Search) -> Result<Matches<CallbackRow>> {
        let context = self.row_context();
        self.store.scan(move |db| search(db, &context(db)?, &request)).await
    }

    pub async fn search_audit(&self, request: Search) -> Result<Matches<AuditEntry>> {
        self.store.scan(move |db| search(db, &AuditTrail, &request)).await
    }

    pub async fn search_expected_rows(&self, request: SearchExpectedRows) -> Result<Matches<ListedMachine>> {
        self.store
            .scan(move |db| search(db, &RowsOfList(request.list), &request.search))
            .await
    }
}

fn lines_of<S: Source>(rows: &[S::Row], first_id: u64) -> String {
    let mut lines = String::new();
    for row in rows {
        let time = S::Row::TIME.map(|time_of| time_of(row)).unwrap_or_default();
        line::write(&mut lines, first_id, &S::head(row), time, &row.haystack());
    }
    lines
}

fn search<S: Source>(db: &Db, source: &S, request: &Search) -> Result<Matches<S::Row>> {
    let limit = request.limit.clamp(1, MAX_MATCHES);
    let mut filter = Filter::parse(&request.filter, S::Row::FIELDS);
    filter.since = request.since;
    let order = S::order(request.sort.as_deref());

    let is_usual = filter.is_empty() && order == S::USUAL_ORDER && !request.reversed;
    let first = if is_usual { source.first_ids(db, limit)? } else { None };
    let (ids, extent) = match first.filter(|first| is_near_top(request.around, first)) {
        Some(FirstIds { ids, total }) => (
            ids,
            Extent {
                before: 0,
                matching: total,
                total,
            },
        ),
        None => Scan::new(db, source, &filter, order, request, limit)?.run()?,
    };

    let sent = HashSet::<_>::from_iter(&ids);
    let others = request.also.iter().take(MAX_MATCHES).filter(|id| !sent.contains(id));
    Ok(Matches {
        others: others
            .filter_map(|id| source.row(db, *id).transpose())
            .collect::<Result<_>>()?,
        rows: ids
            .iter()
            .filter_map(|id| source.row(db, *id).transpose())
            .collect::<Result<_>>()?,
        extent,
    })
}

/// A row that has left the filter may have moved far off too, as a denied callback does.
fn centre_row<S: Source>(db: &Db, source: &S, filter: &Filter, id: u64, neighbours: &[u64]) -> Result<Option<S::Row>> {
    for candidate in std::iter::once(&id).chain(neighbours).take(MAX_MATCHES) {
        if let Some(row) = source.row(db, *candidate)?.filter(|row| filter.keeps(row)) {
            return Ok(Some(row));
        }
    }
    source.row(db, id)
}

/// Whether the first rows are the ones around `place`.
fn is_near_top(place: Place, first: &FirstIds) -> bool {
    match place {
        _ if first.ids.len() == first.total => true,
        Place::Top => true,
        Place::Bottom => false,
        Place::Row(id) => first.ids[..first.ids.len() / 2].contains(&id),
    }
}

/// One pass over every line of a list.
struct Scan<'a, S> {
    db: &'a Db<'a>,
    source: &'a S,
    filter: &'a Filter,
    order: Order,
    reversed: bool,
    window: Window,
    total: usize,
}

impl<'a, S: Source> Scan<'a, S> {
    fn new(
        db: &'a Db<'a>,
        source: &'a S,
        filter: &'a Filter,
        order: Order,
        request: &Search,
        limit: usize,
    ) -> Result<Self> {
        let reversed = request.reversed;
        let centre = match request.around {
            Place::Top => Centre::Top,
            Place::Bottom => Centre::Bottom,
            Place::Row(id) => {
                let row = centre_row(db, source, filter, id, &request.neighbours)?;
                let id = row.as_ref().map_or(id, |row| S::head(row).id);
                let lines = lines_of::<S>(row.as_slice(), id);
                let rank = line::read(&lines, id)
                    .next()
                    .map(|line| directed(line.rank(order), reversed));
                rank.map_or(Centre::Top, Centre::At)
            }
        };
        Ok(Self {
            db,
            source,
            filter,
            order,
            reversed,
            window: Window::new(centre, limit),
            total: 0,
        })
    }

    fn run(mut self) -> Result<(Vec<u64>, Extent)> {
        let mut next = 0;
        self.db
            .for_each_saved_block(S::LIST, &self.source.stamp(), |number, block| {
                self.read_unsaved(next..number)?;
                next = number + 1;
                self.read_saved(number, &block)
            })?;
        self.read_unsaved(next..u64::MAX)?;

        let picked = self.window.finish();
        let ids = picked
            .ranks
            .iter()
            .map(|(_, signed_id)| signed_id.unsigned_abs())
            .collect();
        Ok((
            ids,
            Extent {
                before: picked.before,
                matching: picked.seen,
                total: self.total,
            },
        ))
    }

    fn read_saved(&mut self, number: u64, block: &SearchBlock<&str>) -> Result<()> {
        self.total += block.count as usize;
        self.read_lines(block.lines, ids_of_block(number).start);
        block.left_out.iter().try_for_each(|id| self.read_rows(*id..id + 1))
    }

    fn read_unsaved(&mut self, mut blocks: Range<u64>) -> Result<()> {
        while !blocks.is_empty()
            && let Some(number) = self
                .db
                .next_block(S::LIST, blocks.start)?
                .filter(|number| blocks.contains(number))
        {
            self.read_rows(ids_of_block(number))?;
            blocks.start = number + 1;
        }
        Ok(())
    }

    fn read_rows(&mut self, ids: Range<u64>) -> Result<()> {
        let rows = self.source.rows(self.db, ids.clone())?;
        self.total += rows.len();
        self.read_lines(&lines_of::<S>(&rows, ids.start), ids.start);
        Ok(())
    }

    fn read_lines(&mut self, lines: &str, first_id: u64) {
        if !self.filter.may_match_within(lines) {
            return;
        }

        let since = self.filter.since.map(line::millis);
        for line in line::read(lines, first_id) {
            if since.is_none_or(|since| line.time_in_millis() >= since) && self.filter.matches(line.haystack) {
                self.window.add(directed(line.rank(self.order), self.reversed));
            }
        }
    }
}

fn directed((key, signed_id): Rank, reversed: bool) -> Rank {
    if reversed {
        (key.reversed(), -signed_id)
    } else {
        (key, signed_id)
    }
}
