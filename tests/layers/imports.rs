//! Parses the workspace's sources, and lists the paths that each module names. Test code is left out.

use std::collections::BTreeMap;
use std::path::Path;

use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Attribute, Expr, Token, UseTree};

/// A module or an item, from the name of its crate.
pub type ModulePath = Vec<String>;

#[derive(Default)]
pub struct Workspace {
    /// Every module, and the paths that it names. One within its own crate starts with that crate's name.
    pub modules: BTreeMap<ModulePath, Vec<ModulePath>>,
    /// The target of each name that a `use` declares, by module and name.
    aliases: BTreeMap<ModulePath, ModulePath>,
}

fn is_test(attributes: &[Attribute]) -> bool {
    attributes.iter().any(|attribute| {
        attribute.path().is_ident("test")
            || attribute.parse_args::<syn::Ident>().is_ok_and(|argument| argument == "test")
    })
}

struct ModuleVisitor<'a> {
    workspace: &'a mut Workspace,
    module: ModulePath,
    /// The directory of the files of its child modules.
    directory: &'a Path,
}

impl ModuleVisitor<'_> {
    fn add_path(&mut self, segments: &[String]) -> ModulePath {
        let mut path =
            if ["crate", "self", "super"].contains(&segments[0].as_str()) { self.module.clone() } else { Vec::new() };
        for segment in segments {
            match segment.as_str() {
                "crate" => path.truncate(1),
                "super" => drop(path.pop()),
                "self" => {}
                _ => path.push(segment.clone()),
            }
        }
        self.workspace.modules.entry(self.module.clone()).or_default().push(path.clone());
        path
    }

    fn add_use_tree(&mut self, prefix: &[String], tree: &UseTree) {
        let extend = |name: &syn::Ident| [prefix, &[name.to_string()]].concat();
        match tree {
            UseTree::Path(path) => self.add_use_tree(&extend(&path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|item| self.add_use_tree(prefix, item)),
            UseTree::Glob(_) => drop(self.add_path(prefix)),
            UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
                let target = self.add_path(&extend(ident));
                self.workspace.aliases.insert([&self.module[..], &[ident.to_string()]].concat(), target);
            }
        }
    }
}

impl Visit<'_> for ModuleVisitor<'_> {
    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use_tree(&[], &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.add_path(&path.segments.iter().map(|segment| segment.ident.to_string()).collect::<Vec<_>>());
        visit::visit_path(self, path);
    }

    fn visit_visibility(&mut self, _: &syn::Visibility) {}

    fn visit_macro(&mut self, invocation: &syn::Macro) {
        let arguments = invocation.parse_body_with(Punctuated::<Expr, Token![,]>::parse_terminated);
        arguments.iter().flatten().for_each(|argument| self.visit_expr(argument));
    }

    fn visit_item_fn(&mut self, item: &syn::ItemFn) {
        if !is_test(&item.attrs) {
            visit::visit_item_fn(self, item);
        }
    }

    fn visit_item_mod(&mut self, item: &syn::ItemMod) {
        let (name, directory) = (item.ident.to_string(), self.directory.join(item.ident.to_string()));
        let files = [directory.with_extension("rs"), directory.join("mod.rs")];
        if let Some(file) = files.iter().find(|file| file.exists()).filter(|_| !is_test(&item.attrs)) {
            self.workspace.parse_module([&self.module[..], &[name]].concat(), file, &directory);
        }
    }
}

impl Workspace {
    fn parse_module(&mut self, module: ModulePath, file: &Path, directory: &Path) {
        let syntax = syn::parse_file(&std::fs::read_to_string(file).unwrap()).unwrap();
        self.modules.entry(module.clone()).or_default();
        ModuleVisitor { workspace: self, module, directory }.visit_file(&syntax);
    }

    pub fn add_crate(&mut self, name: &str, root_file: &Path) {
        self.parse_module(vec![name.into()], root_file, root_file.parent().unwrap());
    }

    /// The module that defines `path`, behind any re-export. None for a path outside the workspace.
    pub fn find_defining_module(&self, path: &[String]) -> Option<ModulePath> {
        let length = (1..=path.len()).rev().find(|length| self.modules.contains_key(&path[..*length]))?;
        let Some(target) = path.get(..=length).and_then(|name| self.aliases.get(name)) else {
            return Some(path[..length].into());
        };
        // Without `self::`, a path may start at a child of the module.
        let relative = [&path[..length], target].concat();
        self.find_defining_module(if self.modules.contains_key(&relative[..=length]) { &relative } else { target })
    }
}
