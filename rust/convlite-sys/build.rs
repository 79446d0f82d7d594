//! Links the installed library in `$CONVLITE_LIB_DIR`, or else builds one from source and links it statically.

use std::env;

fn setting(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok()
}

fn main() {
    if let Some(folder) = setting("CONVLITE_LIB_DIR") {
        println!("cargo::rustc-link-search=native={folder}");
        println!("cargo::rustc-link-lib=dylib=convlite");
        return;
    }

    println!("cargo::rerun-if-changed=native");
    let cuda = env::var_os("CARGO_FEATURE_CUDA").is_some();
    let mut config = cmake::Config::new("native");
    config.profile("Release").define("CONVLITE_STATIC", "ON").define("CONVLITE_CUDA", if cuda { "ON" } else { "OFF" });
    if let Some(architectures) = setting("CONVLITE_CUDA_ARCHITECTURES") {
        config.define("CONVLITE_CUDA_ARCHITECTURES", architectures);
    }
    println!("cargo::rustc-link-search=native={}", config.build().join("lib").display());
    println!("cargo::rustc-link-lib=static=convlite");
    println!("cargo::rustc-link-lib=static=convlite_runtime");
    if cuda {
        println!("cargo::rustc-link-lib=static=cudart_static");
    }
    println!("cargo::rustc-link-lib=dylib=stdc++");
}
