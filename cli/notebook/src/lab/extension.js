// A prebuilt JupyterLab extension, in the form that webpack's module federation gives one.
(() => {
  const STYLE = `
    .jp-RenderedSVG:not(.jp-mod-unconfined) img { max-width: 100%; height: auto; }
    .jp-ThemedContainer .jp-RenderedHTMLCommon a code { color: inherit; }`;
  const CUDA = { name: "CUDA", mime: "text/x-cuda", extensions: ["cu", "cuh"] };

  // The modules that JupyterLab shares with its extensions, by name and version.
  let shared;
  const load = async (name) => (await Object.values(shared[name])[0].get())();

  const plugins = async () => [
    {
      id: "branchstat:cuda",
      description: "Highlights CUDA as C++.",
      autoStart: true,
      requires: [(await load("@jupyterlab/codemirror")).IEditorLanguageRegistry],
      activate(app, languages) {
        if (languages.findByExtension("cu")) return;
        const cpp = async () => (await languages.getLanguage("text/x-c++src")).support;
        languages.addLanguage({ ...CUDA, load: cpp });
      },
    },
    {
      id: "branchstat:style",
      description: "Fits SVG plots to the window, and colours links that are set as code.",
      autoStart: true,
      activate() {
        document.head.appendChild(document.createElement("style")).textContent = STYLE;
      },
    },
    {
      id: "branchstat:launcher",
      description: "Offers the Rust kernel once, though it has two names.",
      autoStart: true,
      requires: [(await load("@jupyterlab/launcher")).ILauncher],
      activate(app, launcher) {
        const items = launcher.items.bind(launcher);
        const kernel = ({ args }) => args?.kernelName ?? args?.kernelPreference?.name;
        launcher.items = () => [...items()].filter((it) => kernel(it) !== "branchstat").values();
      },
    },
  ];

  (window._JUPYTERLAB ??= {}).branchstat = {
    init(scope) {
      shared = scope;
    },
    async get() {
      const module = { __esModule: true, default: await plugins() };
      return () => module;
    },
  };
})();
