// Runs the game on animation frames, as Bevy's window does. The tests set the fields of `test`.
import init, * as game from "./game.js";

const test = { isPaused: false, frameTime: 0, workerPrelude: "", mostPacketsInFrame: 0, countAtLastKey: 0, frames: 0 };

// This is how a test changes what the library's worker finds in the browser.
globalThis.Blob = class extends Blob {
  constructor(parts, options) {
    super([test.workerPrelude, ...parts], options);
  }
};

function frame() {
  const start = performance.now();
  if (!test.isPaused) {
    const before = Number(game.ask("packets"));
    game.frame();
    test.frames += 1;
    test.mostPacketsInFrame = Math.max(test.mostPacketsInFrame, Number(game.ask("packets")) - before);
  }
  while (performance.now() - start < test.frameTime);
  askForFrame();
}

let request = 0;

// Bevy's window asks anew after each event.
function askForFrame() {
  cancelAnimationFrame(request);
  request = requestAnimationFrame(frame);
}

addEventListener("pointermove", askForFrame);
addEventListener("keydown", () => (test.countAtLastKey = Number(game.ask("count"))));
await init();
frame();
Object.assign(globalThis, { game, test });
