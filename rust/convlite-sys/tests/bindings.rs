//! Checks that the committed bindings are bindgen's output for the header. `make bindings` writes them.

use std::{env, fs, process::Command};

const COMMITTED: &str = "src/bindings.rs";

fn generate() -> String {
    // libclang may come without its own stddef.h.
    let include = Command::new("cc").arg("-print-file-name=include").output().unwrap().stdout;
    let bindings = bindgen::builder()
        .header("native/c_api/include/convlite.h")
        .clang_args(["-idirafter", String::from_utf8(include).unwrap().trim()])
        .allowlist_item("(cvl|CVL)_.*")
        .derive_default(true)
        .generate_comments(false)
        .merge_extern_blocks(true)
        .formatter(bindgen::Formatter::Prettyplease)
        .generate()
        .unwrap();

    // The header's enums have no names, and their values are all used as int32_t.
    let retype = |line: &str| match line.split_once("_bindgen_ty_") {
        Some(("pub type ", _)) => String::new(),
        Some((name, rest)) => format!("{name}i32{}\n", rest.trim_start_matches(char::is_numeric)),
        None => format!("{line}\n"),
    };
    bindings.to_string().lines().map(retype).collect()
}

#[test]
fn bindings_are_current() {
    let generated = generate();
    if env::var_os("CONVLITE_WRITE_BINDINGS").is_some() {
        fs::write(COMMITTED, &generated).unwrap();
    }
    assert!(fs::read_to_string(COMMITTED).unwrap() == generated, "{COMMITTED} is stale: run `make bindings`");
}
