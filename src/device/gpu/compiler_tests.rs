//! Every kernel of the project goes through each NVRTC that is installed. No GPU is needed.

use std::io::Write;

use super::*;
use crate::Source;
use crate::source::Outline;

const TEMPLATE_INSTANCES: [(&str, &str); 3] = [
    ("counting.cu", "sieve::mark<int, 5>"),
    ("threads.cu", "tree_sum<double>"),
    ("threads.cu", "accumulate_by<3>"),
];

/// A compiler for the oldest card and for the newest that each CUDA release supports.
fn compilers() -> Vec<Compiler> {
    let mut compilers = Vec::new();
    for major in CUDA_MAJORS {
        let mut libraries = nvrtc_libraries(major).into_iter();
        let Some((nvrtc, path)) = libraries.find_map(|path| Some((Nvrtc::open(&path).ok()?, path)))
        else {
            assert!(
                std::env::var_os("BRANCHSTAT_REQUIRE_NVRTC").is_none(),
                "no NVRTC {major}"
            );
            // Written directly, since the test harness hides `eprintln!` for tests that pass.
            let note = format!("SKIPPED compiling with NVRTC {major}: it is not installed\n");
            std::io::stderr().write_all(note.as_bytes()).unwrap();
            continue;
        };
        let ends = [
            nvrtc.architectures.iter().min(),
            nvrtc.architectures.iter().max(),
        ];
        compilers.extend(ends.map(|card| Compiler::open(&path, *card.unwrap()).unwrap()));
    }
    compilers
}

#[test]
fn every_kernel_compiles_for_the_oldest_card_and_the_newest() {
    let folders = [
        "kernels",
        "kernels/include/branchstat",
        "tests/kernels",
        "benches/kernels",
    ];
    let files = folders
        .into_iter()
        .flat_map(|folder| std::fs::read_dir(folder).unwrap());
    let files = files.map(|entry| entry.unwrap().path());
    let files: Vec<_> = files
        .filter(|path| path.extension().is_some_and(|e| e == "cu"))
        .collect();
    assert!(files.len() > 8);

    for compiler in compilers() {
        for file in &files {
            let program = Program::read(&Source::file(file)).unwrap();
            let mut kernels = Outline::of(&program).plain_kernels();
            let instances = TEMPLATE_INSTANCES
                .iter()
                .filter(|(name, _)| file.ends_with(name));
            kernels.extend(instances.map(|(_, kernel)| kernel.to_string()));

            let image = compiler.compile(&program, &kernels);
            let image = image
                .unwrap_or_else(|e| panic!("{} {:?}: {e}", compiler.version(), compiler.options()));
            assert!(
                image.code.starts_with(b"\x7fELF") && !image.kernels.is_empty(),
                "{file:?}"
            );
        }
    }
}

#[test]
fn an_image_lists_its_places_and_the_variables_that_can_change() {
    let source = Source::code(
        r#"
        #include <branchstat.cuh>
        #include <curand_kernel.h>
        __device__ int changed, unused;
        __constant__ int fixed[2];
        __global__ void kernel(const float* x, short n) {
            curandState state;
            curand_init(n, n, 0, &state);
            changed += COUNT_IF("site", sinf(*x) < curand(&state) + fixed[n]);
            printf("text");
        }"#,
    );
    for compiler in compilers() {
        let image = compiler
            .compile(&Program::read(&source).unwrap(), &["kernel".into()])
            .unwrap();
        assert_eq!(image.variables, ["changed"]);
        assert_eq!(image.places.len(), 1);
        assert_eq!(
            image.places[0].1[2..5],
            [9, 4, u64::from_le_bytes(*b"site\0\0\0\0")]
        );
        let parameters = image.kernels[0].1.iter().map(Parameter::to_string);
        assert!(parameters.eq(["a buffer of f32", "one i16"]));
    }
}
