// Loads an example, and is its window to the page. `examples/support/src/page.rs` is the other end.
// A link may have `?server=URL`, and for avatar_chat and arena `&name=NAME`.

/**
 * @template {HTMLElement} T
 * @param {string} id
 * @param {new () => T} type
 * @returns {T}
 */
function element(id, type) {
  const found = document.getElementById(id);
  if (!(found instanceof type)) throw new Error(`the page has no #${id}`);
  return found;
}

const canvas = element("game", HTMLCanvasElement);
const line = element("line", HTMLInputElement);
const cover = element("cover", HTMLDivElement);
const notice = element("status", HTMLParagraphElement);
const progress = element("progress", HTMLProgressElement);
const retry = element("retry", HTMLButtonElement);

/** @type {string[]} */
const lines = [];

/**
 * Shows what the page is waiting for, or the game if the text is empty. A failure stays.
 * @param {string} text
 */
function show(text) {
  if (!retry.hidden) return;
  notice.textContent = text;
  cover.hidden = text === "";
  if (cover.hidden) canvas.focus();
}

/** @param {string} reason */
function fail(reason) {
  show(reason);
  progress.hidden = true;
  retry.hidden = false;
}

/**
 * Fetches files, and shows how far they have all got.
 * @param {string[]} names
 * @returns {Promise<ArrayBuffer[]>}
 */
async function download(names) {
  const responses = await Promise.all(names.map((name) => fetch(name)));
  const total = responses.reduce((sum, { headers }) => sum + Number(headers.get("Content-Length")), 0);
  let loaded = 0;
  const files = responses.map((response) => {
    if (!response.ok) throw new Error(`${response.url} is missing (${response.status})`);
    const counter = new TransformStream({
      transform(/** @type {Uint8Array} */ chunk, controller) {
        loaded += chunk.length;
        // The length of a compressed file says nothing of what comes out.
        if (loaded <= total) progress.value = loaded / total;
        else progress.removeAttribute("value");
        show(`Loading… ${(loaded / 1e6).toFixed(1)} MB`);
        controller.enqueue(chunk);
      },
    });
    return new Response(response.body?.pipeThrough(counter)).arrayBuffer();
  });
  return Promise.all(files);
}

// Bevy's window gets no text from an input method or the clipboard in a browser, so the page takes it.
function takeLines() {
  /** @param {KeyboardEvent} event */
  const isComposing = (event) => event.isComposing || event.keyCode === 229;
  line.hidden = false;
  canvas.addEventListener("keydown", (event) => {
    if (event.key === "Enter") line.focus();
  });
  line.addEventListener("keydown", (event) => {
    if (isComposing(event) || !["Enter", "Escape"].includes(event.key)) return;
    if (event.key === "Enter") {
      lines.push(line.value);
      line.value = "";
    }
    canvas.focus();
  });
}

async function start() {
  if (document.createElement("canvas").getContext("webgl2") === null) {
    throw new Error("this browser has no WebGL 2");
  }
  /** @type {{ name: string, server: string }} */
  const settings = await (await fetch("settings.json", { cache: "no-store" })).json();
  document.title = settings.name;
  const link = new URLSearchParams(location.search);
  const options = ["name", "room", "latency", "loss"].filter((name) => link.has(name));
  const words = options.map((name) => `--${name}=${link.get(name)}`);
  const script = "./game.js";
  /** @type {{ default: (options: { module_or_path: ArrayBuffer }) => Promise<void> }} */
  const game = await import(script);
  const [wasm, font] = await download(["game_bg.wasm", "font"]);
  progress.removeAttribute("value");
  show("Starting…");
  const examplePage = {
    commandLine: () => [settings.name, ...words, "--", "join", link.get("server") ?? settings.server],
    font: () => new Uint8Array(font),
    nextLine: () => lines.shift(),
    takeLines,
    show,
    fail,
  };
  Object.assign(globalThis, { examplePage });
  await game.default({ module_or_path: wasm });
}

retry.addEventListener("click", () => location.reload());
addEventListener("error", (event) => {
  if (event.error instanceof WebAssembly.RuntimeError) fail("The game has crashed. The console has the cause.");
});
start().catch((error) => fail(`The game can't start: ${error instanceof Error ? error.message : error}.`));
