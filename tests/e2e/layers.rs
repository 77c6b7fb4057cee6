//! The host's modules use one another only as the table in `docs/architecture.md` allows.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use syn::visit::{self, Visit};
use syn::{Item, UseTree};

/// What one source file refers to and defines, its tests apart.
#[derive(Default)]
struct Source {
    /// Its own module's path, such as `["plugin", "wasm", "guest"]`.
    module: Vec<String>,
    is_mod_rs: bool,
    /// With `crate`, `self` and `super` resolved, for those that begin so.
    own_paths: Vec<Vec<String>>,
    other_crates: BTreeSet<String>,
    texts: Vec<String>,
    methods_of_errand: Vec<String>,
    calls_on_errand: Vec<String>,
    is_in_impl_errand: bool,
}

impl Source {
    fn add_path(&mut self, path: &[String]) {
        let mut resolved = match path[0].as_str() {
            "crate" => Vec::new(),
            "self" | "super" => self.module.clone(),
            other => {
                self.other_crates.insert(other.into());
                return;
            }
        };
        for name in path {
            match name.as_str() {
                "crate" | "self" => {}
                "super" => drop(resolved.pop()),
                _ => resolved.push(name.clone()),
            }
        }
        self.own_paths.push(resolved);
    }

    fn add_use(&mut self, above: &[String], tree: &UseTree) {
        let with = |name: &syn::Ident| [above, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_use(&with(&path.ident), &path.tree),
            UseTree::Name(name) => self.add_path(&with(&name.ident)),
            UseTree::Rename(rename) => self.add_path(&with(&rename.ident)),
            UseTree::Glob(_) => self.add_path(above),
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(above, tree);
                }
            }
        }
    }

    fn name(&self) -> String {
        self.module.join("::")
    }

    fn top(&self) -> &str {
        &self.module[0]
    }
}

impl Visit<'_> for Source {
    fn visit_item(&mut self, item: &Item) {
        match item {
            Item::Mod(module) if module.ident == "tests" => {}
            Item::Use(used) => self.add_use(&[], &used.tree),
            Item::Impl(block) => {
                let is_errand = matches!(&*block.self_ty, syn::Type::Path(name) if name.path.is_ident("Errand"));
                self.is_in_impl_errand = is_errand;
                visit::visit_item(self, item);
                self.is_in_impl_errand = false;
            }
            _ => visit::visit_item(self, item),
        }
    }

    fn visit_impl_item_fn(&mut self, function: &syn::ImplItemFn) {
        if self.is_in_impl_errand {
            self.methods_of_errand.push(function.sig.ident.to_string());
        }
        visit::visit_impl_item_fn(self, function);
    }

    fn visit_expr_method_call(&mut self, call: &syn::ExprMethodCall) {
        let is_on_errand = match &*call.receiver {
            syn::Expr::Path(name) if name.path.is_ident("self") => self.is_in_impl_errand,
            syn::Expr::Path(name) => name.path.is_ident("errand"),
            syn::Expr::Field(field) => {
                matches!(&field.member, syn::Member::Named(name) if name == "errand")
            }
            _ => false,
        };
        if is_on_errand {
            self.calls_on_errand.push(call.method.to_string());
        }
        visit::visit_expr_method_call(self, call);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.add_path(
                &path.segments.iter().map(|part| part.ident.to_string()).collect::<Vec<_>>(),
            );
        }
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_lit_str(&mut self, text: &syn::LitStr) {
        self.texts.push(text.value());
    }
}

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn sources() -> Vec<Source> {
    let host = root().join("host");
    let files = crate::support::tree(&host).into_iter().map(PathBuf::from);
    let in_modules =
        files.filter(|file| file.extension() == Some("rs".as_ref()) && file.iter().count() > 1);
    let read = |file: PathBuf| {
        let mut module: Vec<String> =
            file.with_extension("").iter().map(|name| name.to_string_lossy().into()).collect();
        let is_mod_rs = module.pop_if(|name| name == "mod").is_some();
        let mut source = Source { module, is_mod_rs, ..Source::default() };
        source.visit_file(&syn::parse_file(&fs::read_to_string(host.join(file)).unwrap()).unwrap());
        source
    };
    in_modules.map(read).collect()
}

/// The modules of the table, from the top down.
fn layers() -> Vec<String> {
    let page = fs::read_to_string(root().join("docs/architecture.md")).unwrap();
    let section = page.split("\n## ").find(|section| section.starts_with("Modules")).unwrap();
    let rows = section.lines().filter_map(|line| line.strip_prefix("| `")?.split_once('`'));
    rows.map(|(name, _)| name.into()).collect()
}

/// Each file, with the top modules that it uses: by a path, or by calling what they add to `Errand`.
fn uses(sources: &[Source]) -> Vec<(&Source, BTreeSet<&str>)> {
    let mut owners = BTreeMap::new();
    for source in sources {
        owners.extend(source.methods_of_errand.iter().map(|method| (method, source.top())));
    }
    let mut all = Vec::new();
    for source in sources {
        let by_path = source.own_paths.iter().filter_map(|path| path.first().map(String::as_str));
        let by_call =
            source.calls_on_errand.iter().filter_map(|method| owners.get(method).copied());
        all.push((source, by_path.chain(by_call).collect()));
    }
    all
}

#[test]
fn a_module_uses_only_those_below_it() {
    let layers = layers();
    let sources = sources();
    let modules: BTreeSet<_> = sources.iter().map(Source::top).collect();
    assert_eq!(modules, layers.iter().map(String::as_str).collect());
    let depth = |module: &str| layers.iter().position(|layer| layer == module).unwrap();
    let mut upward = Vec::new();
    for (source, used) in uses(&sources) {
        let above = used.into_iter().filter(|module| depth(module) < depth(source.top()));
        upward.extend(above.map(|module| format!("{} uses {module}", source.name())));
    }
    assert_eq!(upward, [""; 0]);
}

#[test]
fn front_ends_do_not_reach_into_the_store() {
    let sources = sources();
    for (source, used) in uses(&sources) {
        if ["cli", "serve"].contains(&source.top()) {
            let is_closed = |module: &&str| ["store", "queue", "run", "workspace"].contains(module);
            assert_eq!(used.into_iter().find(is_closed), None, "{}", source.name());
            assert!(!source.calls_on_errand.contains(&"store".into()), "{}", source.name());
        }
    }
}

#[test]
fn a_library_that_ties_errand_down_stays_in_its_module() {
    let homes: [(&str, &[&str]); 7] = [
        ("libc", &["sys", "confine"]),
        ("procfs", &["sys", "confine"]),
        ("landlock", &["confine"]),
        ("seccompiler", &["confine"]),
        ("rusqlite", &["store"]),
        ("wasmtime", &["plugin"]),
        ("axum", &["serve"]),
    ];
    for source in sources() {
        for (library, modules) in homes {
            let is_astray =
                source.other_crates.contains(library) && !modules.contains(&source.top());
            assert!(!is_astray, "{} uses {library}", source.name());
        }
        let reads_proc = source.texts.iter().any(|text| text.starts_with("/proc"));
        assert!(!reads_proc || ["sys", "confine"].contains(&source.top()), "{}", source.name());
    }
}

#[test]
fn the_files_of_the_plugin_host_form_no_cycle() {
    let sources = sources();
    let files: Vec<_> =
        sources.iter().filter(|file| file.top() == "plugin" && !file.is_mod_rs).collect();
    let depends_on = |file: &Source, other: &Source| {
        file.module != other.module
            && file.own_paths.iter().any(|path| path.starts_with(&other.module))
    };
    assert!(files.iter().any(|file| files.iter().any(|other| depends_on(file, other))));
    // Files that need none of the rest are taken away, until none or only a cycle is left.
    let mut left = files;
    while let Some(at) =
        left.iter().position(|file| !left.iter().any(|other| depends_on(file, other)))
    {
        left.remove(at);
    }
    assert_eq!(left.iter().map(|file| file.name()).collect::<Vec<_>>(), [""; 0]);
}
