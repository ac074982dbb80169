//! No module of the scheduler or the operator is in an import cycle with a sibling, at any depth.
//!
//! A module depends on the one that defines what it names, wherever that is re-exported. Where one
//! type's methods are spread over modules, a call on `self` or `Self` counts too. Tests do not count.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
};

use syn::visit::{self, Visit};

type Path = Vec<String>;

/// Reads a file by its path below `src`.
type Read<'a> = &'a dyn Fn(&str) -> Option<String>;

#[derive(Default)]
struct Module {
    /// What each `use` brings into scope, by its name there.
    imports: BTreeMap<String, Path>,
    globs: Vec<Path>,
    /// Every path that it writes, in imports and elsewhere.
    paths: Vec<Path>,
    items: BTreeSet<String>,
    /// The methods that it defines, and those that it calls on `self`, each with its type's path.
    methods: Vec<(Path, String)>,
    calls: Vec<(Path, String)>,
}

/// The modules of a crate, by their paths from its root.
#[derive(Default)]
struct Crate(BTreeMap<Path, Module>);

struct Parser<'a> {
    read: Read<'a>,
    modules: Crate,
    here: Path,
    self_type: Path,
}

fn segments(path: &syn::Path) -> Path {
    path.segments
        .iter()
        .map(|it| it.ident.to_string())
        .collect()
}

fn join(path: &[String], last: impl ToString) -> Path {
    [path, &[last.to_string()]].concat()
}

impl Parser<'_> {
    fn module(&mut self) -> &mut Module {
        self.modules.0.entry(self.here.clone()).or_default()
    }

    fn parse(&mut self, candidates: &[String]) {
        let text = candidates.iter().find_map(|file| (self.read)(file));
        let text = text.unwrap_or_else(|| panic!("none of {candidates:?} exists"));
        self.visit_file(&syn::parse_file(&text).unwrap());
    }

    fn import(&mut self, prefix: &[String], tree: &syn::UseTree) {
        let (ident, rename) = match tree {
            syn::UseTree::Path(it) => return self.import(&join(prefix, &it.ident), &it.tree),
            syn::UseTree::Group(it) => {
                return it.items.iter().for_each(|it| self.import(prefix, it));
            }
            syn::UseTree::Glob(_) => {
                self.module().paths.push(prefix.into());
                return self.module().globs.push(prefix.into());
            }
            syn::UseTree::Name(it) => (&it.ident, None),
            syn::UseTree::Rename(it) => (&it.ident, Some(it.rename.to_string())),
        };
        let path = if ident == "self" {
            prefix.into()
        } else {
            join(prefix, ident)
        };
        let name = rename.unwrap_or_else(|| path[path.len() - 1].clone());
        self.module().paths.push(path.clone());
        self.module().imports.insert(name, path);
    }

    fn call(&mut self, method: impl ToString) {
        let call = (self.self_type.clone(), method.to_string());
        self.module().calls.push(call);
    }
}

impl Visit<'_> for Parser<'_> {
    fn visit_item(&mut self, item: &syn::Item) {
        use syn::Item::*;
        let name = match item {
            Const(it) => Some(&it.ident),
            Enum(it) => Some(&it.ident),
            Fn(it) => Some(&it.sig.ident),
            Static(it) => Some(&it.ident),
            Struct(it) => Some(&it.ident),
            Trait(it) => Some(&it.ident),
            Type(it) => Some(&it.ident),
            _ => None,
        };
        self.module().items.extend(name.map(ToString::to_string));
        visit::visit_item(self, item);
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let mut lists = item
            .attrs
            .iter()
            .filter_map(|it| it.meta.require_list().ok());
        if lists.any(|it| it.path.is_ident("cfg") && it.tokens.to_string() == "test") {
            return;
        }
        self.here.push(item.ident.to_string());
        self.module();
        let file = self.here.join("/");
        match item.content {
            Some(_) => visit::visit_item_mod(self, item),
            None => self.parse(&[format!("{file}.rs"), format!("{file}/mod.rs")]),
        }
        self.here.pop();
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.import(&[], &item.tree);
    }

    fn visit_item_impl(&mut self, item: &syn::ItemImpl) {
        self.self_type = match &*item.self_ty {
            syn::Type::Path(it) => segments(&it.path),
            _ => Path::new(),
        };
        visit::visit_item_impl(self, item);
    }

    fn visit_impl_item_fn(&mut self, item: &syn::ImplItemFn) {
        let method = (self.self_type.clone(), item.sig.ident.to_string());
        self.module().methods.push(method);
        visit::visit_impl_item_fn(self, item);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        if matches!(&*call.receiver, syn::Expr::Path(it) if it.path.is_ident("self")) {
            self.call(&call.method);
        }
        visit::visit_expr_method_call(self, call);
    }

    /// `pub(in crate::a)` uses nothing of `a`.
    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_path(&mut self, path: &syn::Path) {
        match &segments(path)[..] {
            [own, method] if own == "Self" => self.call(method),
            [_] => {}
            path => self.module().paths.push(path.into()),
        }
        visit::visit_path(self, path);
    }

    /// A macro's input has no syntax tree, so its paths are picked out of the text.
    fn visit_macro(&mut self, call: &syn::Macro) {
        let text = call.tokens.to_string().replace(" :: ", "::");
        let text = text.replace(r"\\", "").replace(r#"\""#, "");
        // Every other piece is a string literal, such as a doc comment.
        let text = Vec::from_iter(text.split('"').step_by(2)).join(" ");
        let words = text.split(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
        let paths = words.filter(|word| word.contains("::"));
        let paths = paths.map(|path| path.split("::").map(String::from).collect());
        self.module().paths.extend(paths);
        visit::visit_macro(self, call);
    }
}

impl Crate {
    fn parse(read: Read) -> Self {
        let (modules, here, self_type) = Default::default();
        let mut parser = Parser {
            read,
            modules,
            here,
            self_type,
        };
        parser.parse(&["lib.rs".into()]);
        parser.modules
    }

    /// The module that `path` leads to from the module `from`, and the name of the item there, if it
    /// leads to one. What a macro or another crate defines counts as defined where the trail ends.
    fn resolve(&self, from: &[String], path: &[String]) -> (Path, Option<String>) {
        let [first, rest @ ..] = path else {
            return (from.into(), None);
        };
        let (module, child) = (&self.0[from], join(from, first));
        // A module and a function may have one name, as in `use census::census`.
        let import = module.imports.get(first).filter(|it| it[0] != *first);
        match (&**first, import) {
            ("crate", _) => self.resolve(&[], rest),
            ("self", _) => self.resolve(from, rest),
            ("super", _) => self.resolve(&from[..from.len().saturating_sub(1)], rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            (_, Some(import)) => self.resolve(from, &[import, rest].concat()),
            _ => {
                let globs = module
                    .globs
                    .iter()
                    .filter(|it| !module.items.contains(first) && it[0] != *first);
                let mut sources = globs.map(|glob| self.resolve(from, glob).0);
                let source = sources.find(|it| self.0[it].items.contains(first));
                (source.unwrap_or_else(|| from.into()), Some(first.clone()))
            }
        }
    }

    /// For each module, the siblings that it or a descendant depends on, each with an example.
    fn dependencies(&self) -> BTreeMap<Path, BTreeMap<Path, String>> {
        let mut methods = BTreeMap::new();
        for (at, module) in &self.0 {
            for (owner, method) in &module.methods {
                methods.insert((self.resolve(at, owner), method), at);
            }
        }
        let mut graph = BTreeMap::<_, BTreeMap<_, _>>::new();
        for (at, module) in &self.0 {
            let named = module
                .paths
                .iter()
                .map(|path| (self.resolve(at, path).0, path.join("::")));
            let called = module.calls.iter().filter_map(|(owner, method)| {
                let defined = methods.get(&(self.resolve(at, owner), method))?;
                Some(((*defined).clone(), format!("self.{method}")))
            });
            for (to, what) in named.chain(called) {
                let shared = at.iter().zip(&to).take_while(|(a, b)| a == b).count();
                if let (Some(from), Some(to)) = (at.get(..=shared), to.get(..=shared)) {
                    let example = format!("{} uses {what}", at.join("::"));
                    let siblings = graph.entry(from.to_vec()).or_default();
                    siblings.entry(to.to_vec()).or_insert(example);
                }
            }
        }
        graph
    }

    /// A line for each dependency that is part of a cycle.
    fn cycles(&self) -> Vec<String> {
        let graph = self.dependencies();
        let reaches = |start: &Path, goal: &Path| {
            let (mut seen, mut left) = (BTreeSet::new(), vec![start]);
            while let Some(next) = left.pop() {
                let siblings = graph.get(next).into_iter().flat_map(BTreeMap::keys);
                left.extend(siblings.filter(|it| seen.insert(*it)));
            }
            seen.contains(goal)
        };
        let mut lines = Vec::new();
        for (from, siblings) in &graph {
            for (to, example) in siblings.iter().filter(|(to, _)| reaches(to, from)) {
                lines.push(format!(
                    "{} -> {}: {example}",
                    from.join("::"),
                    to.join("::")
                ));
            }
        }
        lines
    }
}

fn cycles_in(files: &[(&str, &str)]) -> Vec<String> {
    let read = |name: &str| Some(files.iter().find(|it| it.0 == name)?.1.to_string());
    Crate::parse(&read).cycles()
}

#[test]
fn no_module_is_in_a_cycle_with_a_sibling() {
    let mut found = Vec::new();
    for name in ["gpu-scheduler", "gpujob-operator"] {
        let src = format!("{}/../{name}/src", env!("CARGO_MANIFEST_DIR"));
        let modules = Crate::parse(&|file| fs::read_to_string(format!("{src}/{file}")).ok());
        assert!(!modules.dependencies().is_empty(), "{name} was not read");
        found.extend(modules.cycles().iter().map(|it| format!("{name}: {it}")));
    }
    assert!(found.is_empty(), "import cycles:\n{}", found.join("\n"));
}

#[test]
fn a_cycle_is_found_through_re_exports_macros_and_descendants() {
    let files = |c| {
        [
            ("lib.rs", "mod top; pub use top::a::A as Public;"),
            ("top/mod.rs", "pub mod a; mod b; mod c; use c::*;"),
            (
                "top/a.rs",
                "pub struct A; fn f() { dbg!(super::b::deep::B); }",
            ),
            (
                "top/b/mod.rs",
                "pub mod deep { use crate::top::{self as up}; pub struct B(up::C); }",
            ),
            ("top/c.rs", c),
        ]
    };
    assert_eq!(
        cycles_in(&files("pub struct C(Box<crate::Public>);")),
        [
            "top::a -> top::b: top::a uses super::b::deep::B",
            "top::b -> top::c: top::b::deep uses up::C",
            "top::c -> top::a: top::c uses crate::Public",
        ]
    );
    let only_in_tests = "pub struct C; #[cfg(test)] mod tests { use crate::Public; }";
    assert_eq!(cycles_in(&files(only_in_tests)), [""; 0]);
}

#[test]
fn methods_of_one_type_that_call_each_other_across_modules_are_a_cycle() {
    let cycles = cycles_in(&[
        ("lib.rs", "mod a; mod b; struct S;"),
        (
            "a.rs",
            "use super::S; impl S { fn one(&self) { self.two() } }",
        ),
        (
            "b.rs",
            "impl crate::S { fn two(&self) { Self::one(self) } }",
        ),
    ]);
    assert_eq!(
        cycles,
        ["a -> b: a uses self.two", "b -> a: b uses self.one"]
    );
}
