from storykin.cli import main

main()
