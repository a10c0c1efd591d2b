"""Record the demo on an emulated terminal, and save it as the README's animation, docs/demo.gif.

It needs Linux or macOS, pyte, Pillow and the font DejaVu Sans Mono::

    python docs/make_demo.py
"""

import fcntl
import os
import select
import struct
import subprocess
import sys
import termios
import time
from contextlib import suppress
from pathlib import Path

import pyte
from PIL import Image, ImageDraw, ImageFont

COLUMNS, ROWS = 80, 14
SECONDS_A_FRAME, SECONDS_AT_THE_END = 0.1, 4
CELL_WIDTH, CELL_HEIGHT, MARGIN, FONT_SIZE = 12, 26, 18, 20
THEME = {
    "background": "#16171d",
    "default": "#e3e4e8",
    "dim": "#858992",
    "cyan": "#35c4d4",
    "green": "#55d165",
    "brown": "#e5b53d",  # This is pyte's name for yellow.
    "red": "#f0625d",
}
# For each glyph of a bar, this gives its share of the cell's width and its thickness in pixels.
# A terminal draws these itself too, so that neighbours join up.
STROKES = {"━": (1, 4), "╸": (0.5, 4), "─": (1, 2)}


def record(command, prompt="", columns=COLUMNS, rows=ROWS):
    """Run `command` on a pty. Return the screen's cells at each frame, with the time of that."""
    screen = pyte.Screen(columns, rows)
    stream = pyte.ByteStream(screen)
    stream.feed(prompt.encode())
    master, slave = os.openpty()
    fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))
    environment = {**os.environ, "TERM": "xterm-256color", "CI": "", "NO_COLOR": ""}
    frames = []
    with subprocess.Popen(command, stdin=slave, stdout=slave, stderr=slave, env=environment):
        os.close(slave)
        with suppress(OSError):  # Linux raises this when the job has ended.
            while data := os.read(master, 65536):
                # pyte does not know dim text, so italics stand for it.
                stream.feed(data.replace(b"\x1b[2m", b"\x1b[3m"))
                if not select.select([master], [], [], 0.005)[0]:
                    frames.append((time.monotonic(), cells_of(screen)))
    os.close(master)
    return [*frames, (time.monotonic(), cells_of(screen))]


def cells_of(screen):
    return [[screen.buffer[y][x] for x in range(screen.columns)] for y in range(screen.lines)]


def draw(cells, theme=THEME):
    size = len(cells[0]) * CELL_WIDTH + 2 * MARGIN, len(cells) * CELL_HEIGHT + 2 * MARGIN
    image = Image.new("RGB", size, theme["background"])
    pen = ImageDraw.Draw(image)
    fonts = [ImageFont.truetype(f"DejaVuSansMono{end}.ttf", FONT_SIZE) for end in ("", "-Bold")]
    for row, line in enumerate(cells):
        for column, cell in enumerate(line):
            x, y = MARGIN + column * CELL_WIDTH, MARGIN + (row + 0.5) * CELL_HEIGHT
            colour = theme["dim"] if cell.italics else theme.get(cell.fg, f"#{cell.fg}")
            if cell.data in STROKES:
                share, thickness = STROKES[cell.data]
                corners = x, y - thickness / 2, x + share * CELL_WIDTH - 1, y + thickness / 2 - 1
                pen.rectangle(corners, colour)
            elif cell.data.strip():
                pen.text((x, y), cell.data, colour, fonts[cell.bold], anchor="lm")
    return image


def main():
    command = [sys.executable, "-m", "progressbar_kit"]
    frames = record(command, prompt="\x1b[3m$\x1b[m python -m progressbar_kit\r\n")
    # At each tick, take the latest screen. So the animation runs at the demo's own speed.
    start, end = frames[0][0], frames[-1][0]
    ticks = [start + n * SECONDS_A_FRAME for n in range(int((end - start) / SECONDS_A_FRAME) + 2)]
    images = [draw([cells for at, cells in frames if at <= tick][-1]) for tick in ticks]

    # One small palette for all frames keeps the file small. A late frame and the last one have
    # all the colours between them.
    width, height = images[0].size
    sample = Image.new("RGB", (width, 2 * height))
    sample.paste(images[len(images) * 3 // 4])
    sample.paste(images[-1], (0, height))
    palette = sample.quantize(32, Image.Quantize.MAXCOVERAGE)
    first, *rest = (image.quantize(palette=palette, dither=Image.Dither.NONE) for image in images)
    seconds = [SECONDS_A_FRAME] * len(rest) + [SECONDS_AT_THE_END]
    path = Path(__file__).with_name("demo.gif")
    first.save(
        path, save_all=True, append_images=rest, duration=[1000 * s for s in seconds], loop=0
    )
    print(f"{path}: {len(images)} frames, {path.stat().st_size // 1000} kB")


if __name__ == "__main__":
    main()
