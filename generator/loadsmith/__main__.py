"""The `loadsmith` command as a process of its own."""

import gc


def main() -> None:
    # Imports and a large model make millions of objects that live to the end, so collecting mostly wastes time.
    gc.set_threshold(200_000, 20, 20)
    from loadsmith.cli import main as cli

    try:
        cli.main()
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
