// A result's files arrive as scripts, which is the one way to read them from a plain folder.
const KEPT_DETAILS = 50;
const waiting = new Map(), details = new Map(), sheets = new Map();

function arrived(name, content) {
  waiting.get(name)?.(content);
}

// Resolves to null if the file is not there.
function loadScript(name) {
  return new Promise(resolve => {
    const script = element("script", { src: address(name) });
    const finish = content => { waiting.delete(name); script.remove(); resolve(content); };
    waiting.set(name, finish);
    script.onload = script.onerror = () => finish(null);
    document.head.append(script);
  });
}

// The last ones used stay.
function cached(cache, limit, key, make) {
  const value = cache.get(key) ?? make();
  cache.delete(key);
  cache.set(key, value);
  while (cache.size > limit) cache.delete(cache.keys().next().value);
  return value;
}

function detailsOf(result) {
  return result.details ?? cached(details, KEPT_DETAILS, result.id, () => loadScript(`${result.id}/map/details.js`));
}

class Sheet {
  static kept = 0;

  constructor(result, listed) {
    Object.assign(this, { id: result.id, painted: new Map() });
    this.ready = this.load(result, listed);
  }

  static of(result, listed) {
    return cached(sheets, Sheet.kept, `${result.id}/${listed.file}`, () => new Sheet(result, listed));
  }

  async load(result, listed) {
    const sources = listed.pictures ?? await loadScript(`${result.id}/${listed.file}`) ?? {};
    const images = {};
    await Promise.all(Object.entries(sources).map(([name, source]) => new Promise(resolve => {
      const image = element("img", { src: listed.pictures ? address(source) : source, onerror: resolve });
      image.onload = () => resolve(images[name] = image);
    })));
    // The pictures of an earlier release are plain files, which may be drawn but not read.
    Object.assign(this, { images, readable: !listed.pictures });
  }

  // RGBA bytes of a picture, enlarged without smoothing to the size of another.
  bytes(name, like = name) {
    const { width, height } = this.images[like];
    const context = element("canvas", { width, height }).getContext("2d", { willReadFrequently: true });
    context.imageSmoothingEnabled = false;
    context.drawImage(this.images[name], 0, 0, width, height);
    return context.getImageData(0, 0, width, height);
  }

  // At shares of its width and height.
  code(name, across, down) {
    const image = this.images[name];
    const context = element("canvas", { width: 1, height: 1 }).getContext("2d", { willReadFrequently: true });
    context.drawImage(image, -Math.floor(across * image.width), -Math.floor(down * image.height));
    return context.getImageData(0, 0, 1, 1).data[0];
  }

  // Something that can be drawn. `paint` gives its pixels, and is asked once.
  canvas(key, paint) {
    return cached(this.painted, 2, key, () => {
      const pixels = paint(), canvas = element("canvas", { width: pixels.width, height: pixels.height });
      canvas.getContext("2d").putImageData(pixels, 0, 0);
      return canvas;
    });
  }

  photo(name) {
    if (!this.readable || !this.images[name]) return this.images[name];
    return this.canvas(name, () => {
      const pixels = this.bytes(name), seen = name === "image" ? this.bytes("mask").data : pixels.data;
      for (let at = 0; at < seen.length; at += 4) pixels.data[at + 3] = seen[at] ? 255 : 0;
      return pixels;
    });
  }

  // Coloured by value, or by its difference from an `earlier` sheet where both show their own date.
  shaded(name, stops, [low, high], earlier) {
    if (!this.images[name] || (earlier && !earlier.images[name])) return null;
    return this.canvas(`${name}:${earlier?.id}`, () => {
      const step = (high - low) / 254, pixels = this.bytes(name), { data } = pixels;
      const colours = Array.from({ length: 511 }, (_, code) => shade(stops, earlier ? (code - 255) * step : low + (code - 1) * step));
      const [before, ...filled] = earlier ? [earlier.bytes(name), this.bytes("filled", name), earlier.bytes("filled", name)] : [];
      for (let at = 0; at < data.length; at += 4) {
        const known = data[at] && (!earlier || (before.data[at] && !filled[0].data[at] && !filled[1].data[at]));
        const [r, g, b] = colours[earlier ? 255 + data[at] - before.data[at] : data[at]];
        data[at] = r, data[at + 1] = g, data[at + 2] = b, data[at + 3] = known ? 255 : 0;
      }
      return pixels;
    });
  }
}
