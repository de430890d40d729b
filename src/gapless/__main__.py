from gapless.cli import main

raise SystemExit(main())
