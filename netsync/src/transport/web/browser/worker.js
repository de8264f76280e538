// Serves one WebSocket or WebTransport connection for the page's `worker.rs`.
"use strict";

/** @typedef {Uint8Array<ArrayBuffer>} Frame */
/** @typedef {{ send: (frame: Frame) => void, close: () => void }} Socket */
/**
 * What the page says. It answers each batch of frames with whether it is hidden.
 * @typedef {["open", string, Frame[]] | ["send", Frame[]] | ["taken", boolean] | ["close"]} Order
 */
/** @typedef {["opened", Frame?] | ["frames", Frame[]] | ["ended", string]} News */

// These are the numbers of `frame.rs`.
const BUSY = 1;
const HIDDEN = 2;
const CLOSE = 3;

// Times are in milliseconds. The first two are as for a native client.
const LONG_FRAME = 300;
const LONGEST_FRAME = 60000;
// Some games still run once a second in a hidden tab, and are then served as usual.
const STANDSTILL = 2000;
const SWEEP_INTERVAL = 200;
const LINGER = 1000;
// Past these limits frames are dropped, which netsync repairs.
const MAX_WAITING = 2048;
const MAX_UNSENT_BYTES = 1 << 20;
const MAX_UNSENT_DATAGRAMS = 1024;
// A busy page runs few tasks between its frames, so further frames wait and then go as one batch.
const MAX_BATCHES = 4;

/** @type {Socket | undefined} */
let socket;
/** @type {Frame[]} */
let waiting = [];
let batches = 0;
let isOpen = false;
let isClosing = false;
let isHidden = false;
let lastFrame = performance.now();

/** @param {News} message */
function report(message) {
  self.postMessage(message);
}

function postBatch() {
  batches += 1;
  report(["frames", waiting]);
  waiting = [];
}

/** @param {Frame} [greeting] */
function opened(greeting) {
  isOpen = true;
  report(["opened", greeting]);
}

/** @param {Frame} frame */
function received(frame) {
  if (frame[0] === CLOSE) {
    ended("the server hung up");
  } else if (frame[0] !== HIDDEN && !isClosing) {
    // The newest frame is kept, since it may be a goodbye.
    waiting[Math.min(waiting.length, MAX_WAITING)] = frame;
    if (batches < MAX_BATCHES) postBatch();
  }
}

/** @param {unknown} cause */
function ended(cause) {
  postBatch();
  report(["ended", cause instanceof Error ? cause.message : String(cause)]);
  socket?.close();
  self.close();
}

/**
 * @param {string} url
 * @returns {Socket}
 */
function openWebSocket(url) {
  const webSocket = new WebSocket(url);
  webSocket.binaryType = "arraybuffer";
  webSocket.onmessage = (event) => {
    const bytes = event.data instanceof ArrayBuffer ? new Uint8Array(event.data) : new Uint8Array();
    if (isOpen) received(bytes);
    else opened(bytes);
  };
  // A browser keeps the cause from the page.
  const certificate = url.startsWith("wss:") ? "its certificate is not trusted, " : "";
  webSocket.onclose = () =>
    ended(`the server is down, the URL is wrong, ${certificate}or it doesn't allow this page's origin`);
  return {
    send(frame) {
      if (webSocket.bufferedAmount < MAX_UNSENT_BYTES) webSocket.send(frame);
    },
    close: () => webSocket.close(),
  };
}

/**
 * @param {string} url
 * @param {Frame[]} hashes
 * @returns {Socket}
 */
function openWebTransport(url, hashes) {
  if (typeof WebTransport === "undefined") {
    throw new Error("this browser has no WebTransport, or the page is not served over https");
  }
  const serverCertificateHashes = hashes.map((value) => ({ algorithm: "sha-256", value }));
  const session = new WebTransport(url, hashes.length > 0 ? { serverCertificateHashes } : {});
  /** @type {WebTransportDatagramDuplexStream & { createWritable?: () => WritableStream }} */
  const datagrams = session.datagrams;
  /** @type {WritableStreamDefaultWriter | undefined} */
  let writer;
  let unsent = 0;

  async function read() {
    await session.ready.catch(() => {
      const causes = "the server is down, UDP is blocked, its certificate is not the expected one";
      throw new Error(`${causes}, or it doesn't allow this page's origin`);
    });
    // The standard has renamed these, and their defaults are as low as one.
    for (const name of ["HighWaterMark", "MaxBufferedDatagrams"]) {
      Reflect.set(datagrams, `incoming${name}`, MAX_WAITING);
      Reflect.set(datagrams, `outgoing${name}`, MAX_UNSENT_DATAGRAMS);
    }
    // Safari has only the first of these, and Chromium only the second.
    writer = (datagrams.createWritable?.() ?? datagrams.writable).getWriter();
    // Firefox has only the default reader.
    const reader = datagrams.readable.getReader();
    opened();
    for (let next = await reader.read(); !next.done; next = await reader.read()) {
      // Posting a view would copy all of its buffer.
      received(next.value.slice());
    }
  }

  // The reader fails too, after it has had what came before the end.
  session.closed.catch(() => {});
  read().then(ended, ended);
  return {
    send(frame) {
      if (writer === undefined || unsent >= MAX_UNSENT_DATAGRAMS) return;
      const settle = () => void (unsent -= 1);
      unsent += 1;
      writer.write(frame).then(settle, settle);
    },
    close: () => session.close(),
  };
}

// Tells the server why the game is silent, if it is.
function sweep() {
  const silence = performance.now() - lastFrame;
  if (!isOpen || isClosing || silence < LONG_FRAME) return;
  // The answer says whether the page is hidden.
  if (batches === 0) postBatch();
  if (isHidden && silence > STANDSTILL) socket?.send(Uint8Array.of(HIDDEN));
  else if (silence < LONGEST_FRAME) socket?.send(Uint8Array.of(BUSY));
}

/** @param {Order} order */
function obey(order) {
  switch (order[0]) {
    case "open":
      socket = order[1].startsWith("https:") ? openWebTransport(order[1], order[2]) : openWebSocket(order[1]);
      setInterval(sweep, SWEEP_INTERVAL);
      break;
    case "send":
      lastFrame = performance.now();
      for (const frame of order[1]) socket?.send(frame);
      break;
    case "taken":
      batches -= 1;
      // A page that is shown again has the whole of a long frame for its first.
      if (isHidden && !order[1]) lastFrame = performance.now();
      isHidden = order[1];
      if (waiting.length > 0) postBatch();
      break;
    case "close":
      isClosing = true;
      if (isOpen) socket?.send(Uint8Array.of(CLOSE));
      setTimeout(ended, isOpen ? LINGER : 0);
      break;
  }
}

self.onmessage = (/** @type {MessageEvent<Order>} */ event) => {
  try {
    obey(event.data);
  } catch (error) {
    ended(error);
  }
};
