use std::env;

fn main() {
    let with_lmdb = env::var_os("CARGO_FEATURE_LMDB").is_some();
    let mut build = cc::Build::new();
    build.file("rangeover.c").define("SQLITE_CORE", None);
    // The headers of the SQLite that rusqlite bundles, if it does. Otherwise the system's serve.
    if let Some(folder) = env::var_os("DEP_SQLITE3_INCLUDE") {
        build.include(folder);
    }
    if !with_lmdb {
        build.define("RANGEOVER_OMIT_LMDB", None);
    }
    build.compile("rangeover");
    if with_lmdb {
        println!("cargo:rustc-link-lib=lmdb");
    }
    println!("cargo:rerun-if-changed=rangeover.c");
}
