from rtcs.cli import main

raise SystemExit(main())
