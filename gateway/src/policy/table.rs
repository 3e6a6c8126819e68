//! An API's rules, their defaults and the requests that they decide, from `packaging/policy`.

/// The name of the row for requests that upstream has no rule for.
const OPEN: &str = "-";

pub(crate) struct Table(Vec<Row>);

pub(crate) struct Row {
    pub(crate) name: &'static str,
    pub(super) default: &'static str,
    routes: Vec<Route>,
}

/// Such as `GET servers/*/ips`, `POST servers/*/action=reboot` or `GET servers?all_tenants`.
struct Route {
    method: &'static str,
    /// A `*` stands for one segment, and a `**` at the end for any number.
    path: Vec<&'static str>,
    action: Option<&'static str>,
    parameter: Option<&'static str>,
}

/// A request, below its API's version.
#[derive(Clone, Copy)]
pub(crate) struct Asked<'a> {
    pub(crate) method: &'a str,
    pub(crate) path: &'a [&'a str],
    /// The one key of its body.
    pub(crate) action: Option<&'a str>,
}

impl Table {
    pub(super) fn parse(text: &'static str) -> Self {
        let row = |line: &'static str| {
            let mut columns = line.split(" | ");
            let (name, default) = (columns.next()?, columns.next()?);
            let routes = columns.flat_map(|routes| routes.split(", ")).map(Route::parse);
            Some(Row { name, default, routes: routes.collect::<Option<_>>()? })
        };
        let lines = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#'));
        Self(lines.map(|line| row(line).expect("the tables are well formed")).collect())
    }

    pub(super) fn rows(&self) -> &[Row] {
        &self.0
    }

    /// Of the routes that match, the one with the fewest wildcards counts.
    pub(crate) fn rule_for(&self, asked: Asked) -> Option<&Row> {
        let plain = self.matching(asked).filter(|(_, route)| route.parameter.is_none());
        let wildcards = |route: &Route| route.path.iter().filter(|it| it.contains('*')).count();
        Some(plain.min_by_key(|(_, route)| wildcards(route))?.0)
    }

    /// The parameter that widens the request to other projects, and its own rule.
    pub(crate) fn widening(&self, asked: Asked) -> Option<(&'static str, &Row)> {
        self.matching(asked).find_map(|(row, route)| Some((route.parameter?, row)))
    }

    fn matching(&self, asked: Asked) -> impl Iterator<Item = (&Row, &Route)> {
        let routes = self.0.iter().flat_map(|row| row.routes.iter().map(move |it| (row, it)));
        routes.filter(move |(_, route)| route.matches(asked))
    }
}

impl Row {
    pub(crate) fn is_open(&self) -> bool {
        self.name == OPEN
    }
}

impl Route {
    fn parse(text: &'static str) -> Option<Self> {
        let cut = |text: &'static str, mark| match text.split_once(mark) {
            Some((before, after)) => (before, Some(after)),
            None => (text, None),
        };
        let (method, path) = text.split_once(' ')?;
        let (path, action) = cut(path, '=');
        let (path, parameter) = cut(path, '?');
        Some(Self { method, path: path.split('/').collect(), action, parameter })
    }

    fn matches(&self, Asked { method, path, action }: Asked) -> bool {
        let (pattern, path) = match self.path.strip_suffix(&["**"]) {
            Some(start) => (start, path.get(..start.len()).unwrap_or(path)),
            None => (&self.path[..], path),
        };
        self.method == method
            && self.action.is_none_or(|own| action == Some(own))
            && pattern.len() == path.len()
            && pattern.iter().zip(path).all(|(own, sent)| *own == "*" || own == sent)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::policy::Area;

    #[test]
    fn a_request_has_the_rule_of_its_closest_route() {
        for (method, path, action, rule) in [
            ("GET", "servers/detail", None, Some("servers:detail")),
            ("GET", "servers/1", None, Some("servers:show")),
            ("POST", "servers/1/action", Some("reboot"), Some("servers:reboot")),
            ("POST", "servers/1/action", Some("unheard-of"), None),
            ("GET", "extensions", None, Some(OPEN)),
            ("GET", "extensions/a/b", None, Some(OPEN)),
            ("PATCH", "servers/1", None, None),
        ] {
            let asked = Asked { method, path: &Vec::from_iter(path.split('/')), action };
            let found = Area::Compute.table().rule_for(asked);
            assert_eq!(found.map(|row| row.name.trim_start_matches("os_compute_api:")), rule);
        }
    }
}
